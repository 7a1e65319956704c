"""From "Deep CORAL: Correlation Alignment for Deep Domain Adaptation" (Sun and Saenko)."""

import chex
import jax
import jax.numpy as jnp

from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Model,
    Terms,
    cross_entropy,
    log_uniform,
    setting,
)


def coral_penalty(features: jax.Array) -> jax.Array:
    """Mean squared gaps in the means and covariances of `[domains, n, width]`, over pairs."""
    chex.assert_rank(features, 3)
    means = features.mean(axis=1, keepdims=True)
    centred = features - means
    covariances = jnp.matmul(centred.mT, centred, precision="highest") / (features.shape[1] - 1)
    # The mean squared gap over pairs of different domains is twice the unbiased variance.
    return 2 * (means.var(axis=0, ddof=1).mean() + covariances.var(axis=0, ddof=1).mean())


class CORAL(GradientMethod):
    """Matches the first two moments of the domains' features."""

    weight: float = setting(1.0, log_uniform(0.1, 10))
    least_sources = 2

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        return {
            "cross-entropy": cross_entropy(model.network.classify(features), batch.labels).mean(),
            "moments": self.weight * coral_penalty(batch.by_domain(features)),
        }
