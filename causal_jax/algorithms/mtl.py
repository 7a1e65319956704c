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
    uniform,
)


class MTL(GradientMethod):
    """The head also sees the domain's mean feature: in training, a moving average of it."""

    momentum: float = setting(0.99, uniform(0.5, 0.99), below=1)

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, head=self.head, context="features")
        return Model(network, means=nnx.BatchStat(jnp.zeros((task.domains, network.encoder.width))))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        means = batch.average(model.means[...], batch.by_domain(features).mean(1), self.momentum)
        model.means[...] = jax.lax.stop_gradient(means)
        logits = model.network.head(jnp.concatenate([features, batch.to_examples(means)], axis=1))
        return {"cross-entropy": cross_entropy(logits, batch.labels).mean()}
