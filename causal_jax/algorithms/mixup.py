"""From "Improve Unsupervised Domain Adaptation with Mixup Training" (Yan et al.)."""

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


def draw_pairs(key: jax.Array, domains: int, alpha: float) -> tuple[jax.Array, jax.Array]:
    """For each domain, another to mix with and its own share, from Beta(`alpha`, `alpha`)."""
    partner_key, share_key = jax.random.split(key)
    partners = (jnp.arange(domains) + jax.random.randint(partner_key, (), 1, domains)) % domains
    return partners, jax.random.beta(share_key, alpha, alpha, (domains,))


class Mixup(GradientMethod):
    """Trains on mixtures of inputs, and of labels, from pairs of domains."""

    alpha: float = setting(0.2, log_uniform(0.1, 10))
    least_sources = 2

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        partners, shares = draw_pairs(key, batch.sources, self.alpha)
        other, share = batch.of_domains(partners), batch.to_examples(shares)
        spread = share.reshape(-1, *[1] * (batch.inputs.ndim - 1))
        logits = model.network(spread * batch.inputs + (1 - spread) * other.inputs)
        if batch.offsets is not None and other.offsets is not None:
            # The head has added each example's own.
            logits += (1 - share[:, None]) * (other.offsets - batch.offsets)
        own, theirs = cross_entropy(logits, batch.labels), cross_entropy(logits, other.labels)
        return {"cross-entropy": (share * own + (1 - share) * theirs).mean()}
