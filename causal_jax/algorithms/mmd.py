"""From "Domain Generalization with Adversarial Feature Learning" (Li et al.)."""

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

SCALES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)


def mmd_penalty(features: jax.Array) -> jax.Array:
    """The squared MMD under a sum of Gaussian kernels, over pairs of `[domains, n, width]`."""
    chex.assert_rank(features, 3)
    domains, n, width = features.shape
    rows = features.reshape(-1, width)
    lengths = jnp.square(rows).sum(axis=1)
    squared = lengths[:, None] + lengths[None] - 2 * jnp.matmul(rows, rows.T, precision="highest")
    # Rounding would leave each example a distance from itself, which the sharp kernels magnify.
    squared = jnp.where(jnp.eye(len(rows), dtype=bool), 0, jnp.maximum(squared, 0))
    # Capping the exponent keeps the kernel clear of subnormal numbers, which a CPU is slow with.
    kernel = sum(jnp.exp(-jnp.minimum(scale * squared, 30)) for scale in SCALES)
    blocks = jnp.reshape(kernel, (domains, n, domains, n)).mean(axis=(1, 3))
    return 2 * (domains * jnp.trace(blocks) - blocks.sum()) / (domains * (domains - 1))


class MMD(GradientMethod):
    """Matches the distributions of the domains' features."""

    weight: float = setting(1.0, log_uniform(0.1, 10))
    least_sources = 2

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        return {
            "cross-entropy": cross_entropy(model.network.classify(features), batch.labels).mean(),
            "discrepancy": self.weight * mmd_penalty(batch.by_domain(features)),
        }
