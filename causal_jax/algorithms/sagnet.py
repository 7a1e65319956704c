"""From "Reducing Domain Gap by Reducing Style Bias" (Nam et al.)."""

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
    log_uniform,
    setting,
)
from causal_jax.models import Classifier


def randomise(
    features: jax.Array, donors: jax.Array, shares: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each row with its style mixed with a donor's, and with its content replaced by a donor's.

    A vector's style is the mean and variance of its values; its content is what remains.
    `donors` is `[n]` rows, and `shares` is `[n, 1]`, how much of its own style a row keeps.
    """
    mean, variance = features.mean(1, keepdims=True), features.var(1, keepdims=True) + 1e-5
    content = (features - mean) * jax.lax.rsqrt(variance)
    mixed_mean, mixed_variance = (shares * s + (1 - shares) * s[donors] for s in (mean, variance))
    restyled = content * jnp.sqrt(mixed_variance) + mixed_mean
    return restyled, jax.lax.stop_gradient(content[donors]) * jnp.sqrt(variance) + mean


class SagNet(GradientMethod):
    """Classifies from content, and keeps a second head from classifying from style."""

    weight: float = setting(0.1, log_uniform(0.01, 10))

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, head=self.head)
        style_head = Classifier(network.encoder.width, task.architecture.classes, rngs=rngs)
        return Model(network, style_head=style_head)

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        donor_key, share_key = jax.random.split(key)
        n = len(batch.labels)
        donors = jax.random.randint(donor_key, (n,), 0, n)
        shares = jax.random.uniform(share_key, (n, 1))
        content, style = randomise(model.network.encoder(batch.inputs), donors, shares)
        guess = model.style_head(jax.lax.stop_gradient(style))
        fixed_head = jax.lax.stop_gradient(model.style_head)
        return {
            "cross-entropy": cross_entropy(model.network.classify(content), batch.labels).mean(),
            "style": cross_entropy(guess, batch.labels).mean(),
            "confusion": -self.weight * jax.nn.log_softmax(fixed_head(style)).mean(),
        }
