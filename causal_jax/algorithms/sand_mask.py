"""From "SAND-mask: An Enhanced Gradient Masking Strategy for the Discovery of Invariances in Domain
Generalization" (Shahtalebi et al.)."""

from typing import Any

import jax
import jax.numpy as jnp

from causal_jax.algorithms import Batch, GradientMethod, Model, Terms, log_uniform, setting, uniform


def masked_mean(gradients: jax.Array, threshold: float, sharpness: float) -> jax.Array:
    """The mean of `[domains, ...]`, kept where the signs agree, and rescaled by the share kept."""
    agreement = jnp.abs(jnp.sign(gradients).mean(axis=0))
    variance = gradients.var(axis=0, ddof=1) + 1e-17
    mask = jax.nn.relu(jnp.tanh(sharpness * (agreement - threshold) / variance))
    return mask * gradients.mean(axis=0) / (mask.mean() + 1e-10)


class SANDMask(GradientMethod):
    """Follows a gradient only where the domains agree on its sign.

    Agreement is at most 1, so a `threshold` of 1 would mask everything, and is refused.
    """

    threshold: float = setting(0.5, uniform(0, 0.9), below=1)
    sharpness: float = setting(10.0, log_uniform(1e-3, 1e5))
    least_sources = 2

    def gradients(self, model: Model, batch: Batch, key: jax.Array) -> tuple[Any, Model, Terms]:
        # A loop and not `vmap`, which would turn convolutions into slow grouped ones.
        parts = [batch.of_domains(jnp.array([domain])) for domain in range(batch.sources)]
        gradients, _, terms = zip(
            *(GradientMethod.gradients(self, model, part, key) for part in parts), strict=True
        )
        masked = jax.tree.map(
            lambda *same: masked_mean(jnp.stack(same), self.threshold, self.sharpness), *gradients
        )
        return masked, model, jax.tree.map(lambda *same: jnp.stack(same).mean(), *terms)
