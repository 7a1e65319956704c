"""From "Contrastive-ACE: Domain Generalization Through Alignment of Causal Mechanisms" (Wang et
al.): CACE-ND, CACE-D, and the control that aligns the features in place of their effects."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax import ace
from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Model,
    Task,
    Terms,
    cross_entropy,
    setting,
    times,
)
from causal_jax.algorithms.dann import reverse_gradient
from causal_jax.errors import InputError
from causal_jax.models.mlp import MLP

MOMENTUM = 0.9
"""Of the running mean and variance of the features."""


class ContrastiveFeature(GradientMethod):
    """Pulls the features of a class together, and pushes those of other classes away.

    Attributes:
        contrast_weight: ρ of eq. 14.
        margin: δ of eq. 12.
        contrast: the triplet hinge, or one of the losses of Remark 1.
        final_relu: whether a ReLU follows the head's last layer, as in the paper.
    """

    head: Literal["linear", "mlp"] = "mlp"
    contrast_weight: float = setting(1.0, times(0.03, 3))
    margin: float = setting(0.05)
    contrast: Literal["triplet", "nt-xent", "margin"] = "triplet"
    final_relu: bool = False
    needs_positives = True
    version = 2

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        return Model(task.network(rngs, head=self.head, final_relu=self.final_relu))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        risk = cross_entropy(model.network.head(features), batch.labels).mean()
        if batch.offsets is not None:  # Or the contrast would part the classes by the shortcut.
            rows = batch.unbiased(jax.random.fold_in(key, 1))
            features, batch = features[rows], dataclasses.replace(batch, labels=batch.labels[rows])
        return {"cross-entropy": risk} | self.penalties(model, features, batch, key)

    def penalties(self, model: Model, features: jax.Array, batch: Batch, key: jax.Array) -> Terms:
        """The terms beside the cross-entropy."""
        return {"contrast": self.contrast_of(features, batch.labels, key)}

    def contrast_of(self, vectors: jax.Array, labels: jax.Array, key: jax.Array) -> jax.Array:
        """The weighted contrastive loss of a batch."""
        if self.contrast == "nt-xent":
            return self.contrast_weight * ace.nt_xent_loss(vectors, labels)
        loss = ace.triplet_loss if self.contrast == "triplet" else ace.margin_loss
        return self.contrast_weight * loss(
            vectors, ace.sample_triplets(key, labels), margin=self.margin
        )


class CACEND(ContrastiveFeature):
    """Aligns the ACE vectors of each class (Algorithm 1). It uses no domain labels.

    Attributes:
        radius, draws, estimator: the `radius`, `draws` and `method` of `ace.vectors`.
    """

    radius: float = setting(0.5)
    draws: int = setting(32)
    estimator: str = "auto"
    version = 1

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = super().build(task, rngs).network
        return Model(network, moments=nnx.BatchStat(jnp.zeros((2, network.encoder.width))))

    def penalties(self, model: Model, features: jax.Array, batch: Batch, key: jax.Array) -> Terms:
        draw_key, triplet_key = jax.random.split(key)
        newest = jax.lax.stop_gradient(jnp.stack([features.mean(axis=0), features.var(axis=0)]))
        model.moments[...] = mean, variance = batch.average(model.moments[...], newest, MOMENTUM)
        vectors = ace.vectors(
            draw_key,
            model.network.head.as_head(),
            features,
            center=mean,
            spread=jnp.sqrt(variance),
            radius=self.radius,
            draws=self.draws,
            method=self.estimator,
        )
        return self.effect_terms(model, vectors, batch, triplet_key)

    def effect_terms(self, model: Model, vectors: jax.Array, batch: Batch, key: jax.Array) -> Terms:
        """The terms that the ACE vectors `[n, features, classes]` give."""
        return {"contrast": self.contrast_of(vectors, batch.labels, key)}


class CACED(CACEND):
    """Also hides the domain from a predictor that sees the ACE vectors (eq. 15, 16).

    Attributes:
        domain_weight: λ of eq. 16.
    """

    domain_weight: float = setting(0.1, times(0.1, 10))
    predictor_width: int = setting(64)

    def check(self, name: str, sources: int, images: bool) -> None:
        if sources < 2:
            raise InputError(
                f"{name} predicts the source domain, so it needs two or more and has {sources}; "
                "use cace-nd, which needs no domain labels"
            )

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        model = super().build(task, rngs)
        effects = model.network.encoder.width * task.architecture.classes
        predictor = MLP((effects, self.predictor_width, task.domains), rngs=rngs)
        return Model(model.network, moments=model.moments, predictor=predictor)

    def effect_terms(self, model: Model, vectors: jax.Array, batch: Batch, key: jax.Array) -> Terms:
        def error(seen: jax.Array) -> jax.Array:
            return cross_entropy(model.predictor(seen.reshape(len(seen), -1)), batch.domains).mean()

        # The error has no upper bound, and an encoder that pushes it past guessing runs away.
        informed = error(vectors) < jnp.log(batch.sources)
        domain = error(reverse_gradient(vectors, self.domain_weight * informed))
        return super().effect_terms(model, vectors, batch, key) | {"domain": domain}
