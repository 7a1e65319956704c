"""From "Domain Generalization by Marginal Transfer Learning" (Blanchard et al.)."""

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Model,
    Task,
    Terms,
    cross_entropy,
    setting,
)
from causal_jax.training.settings import one_of


class MTL(GradientMethod):
    """The head also sees the domain's mean feature: in training, a moving average of it.

    `momentum` is the weight of the past. DomainBed's `mtl_ema` is that of the current batch.
    """

    momentum: float = setting(0.01, one_of(0.5, 0.1, 0.01, 0.0), below=1)
    version = 2

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, head=self.head, context="features")
        return Model(network, means=nnx.BatchStat(jnp.zeros((task.domains, network.encoder.width))))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        means = batch.average(model.means[...], batch.by_domain(features).mean(1), self.momentum)
        model.means[...] = jax.lax.stop_gradient(means)
        logits = model.network.head(jnp.concatenate([features, batch.to_examples(means)], axis=1))
        return {"cross-entropy": cross_entropy(logits, batch.labels).mean()}
