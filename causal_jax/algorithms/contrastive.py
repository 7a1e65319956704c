"""From "Contrastive-ACE: Domain Generalization Through Alignment of Causal Mechanisms" (Wang et
al.): CACE-ND, CACE-D, and the control that aligns the features in place of their effects."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax import ace
from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Logged,
    Model,
    Task,
    Terms,
    cross_entropy,
    setting,
    times,
)
from causal_jax.errors import InputError
from causal_jax.models import DomainPredictor

Contrast = Literal["triplet", "relative", "hardest", "relative-hardest", "nt-xent", "margin"]
MOMENTUM = 0.9
"""Of the running mean and variance of the features."""


class ContrastiveFeature(GradientMethod):
    """Pulls the features of a class together, and pushes those of other classes away.

    Attributes:
        contrast_weight: ρ of eq. 14.
        margin: δ of eq. 12.
        contrast: the paper's `triplet` hinge, or `nt-xent` or `margin` from its Remark 1. We add
            the hinge on `relative` distances, which has no scale, and on each anchor's `hardest`
            triplet, and both together.
        final_relu: whether a ReLU follows the head's last layer, as in the paper.
    """

    head: Literal["linear", "mlp"] = "mlp"
    contrast_weight: float = setting(1.0, times(0.03, 3))
    margin: float = setting(0.05)
    contrast: Contrast = "triplet"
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
        return self.contrast_of(features, batch.labels, key)

    def contrast_of(self, vectors: jax.Array, labels: jax.Array, key: jax.Array) -> Terms:
        """The weighted contrastive loss of a batch, and the share of triplets that add to it."""
        if self.contrast == "nt-xent":
            return {"contrast": self.contrast_weight * ace.nt_xent_loss(vectors, labels)}
        hard = "hardest" in self.contrast
        triplets = (
            ace.hardest_triplets(vectors, labels) if hard else ace.sample_triplets(key, labels)
        )
        if self.contrast == "margin":
            loss = ace.margin_loss(vectors, triplets, margin=self.margin)
            return {"contrast": self.contrast_weight * loss}
        hinge: Any = {"margin": self.margin, "relative": "relative" in self.contrast}
        return {
            "contrast": self.contrast_weight * ace.triplet_loss(vectors, triplets, **hinge),
            "active triplets": Logged(ace.active_share(vectors, triplets, **hinge)),
        }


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
        return self.contrast_of(vectors, batch.labels, key)


class HardCACE(CACEND):
    """CACE-ND with a hinge that stays active: on each anchor's hardest triplet, with no scale."""

    contrast: Contrast = "relative-hardest"
    margin: float = setting(0.2)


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
        predictor = DomainPredictor(
            effects, task.domains, hidden=(self.predictor_width,), rngs=rngs
        )
        return Model(model.network, moments=model.moments, predictor=predictor)

    def effect_terms(self, model: Model, vectors: jax.Array, batch: Batch, key: jax.Array) -> Terms:
        def error(reverse: jax.Array | None = None) -> jax.Array:
            return cross_entropy(model.predictor(vectors, reverse=reverse), batch.domains).mean()

        # The error has no upper bound, and an encoder that pushes it past guessing runs away.
        domain = error(reverse=self.domain_weight * (error() < jnp.log(batch.sources)))
        return super().effect_terms(model, vectors, batch, key) | {"domain": domain}
