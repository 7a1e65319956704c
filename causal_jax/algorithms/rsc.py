"""From "Self-Challenging Improves Cross-Domain Generalization" (Huang et al.)."""

import jax
import jax.numpy as jnp

from causal_jax.algorithms import (
    Batch,
    GradientMethod,
    Model,
    Terms,
    cross_entropy,
    setting,
    uniform,
)
from causal_jax.head import Classify


def challenge(
    classify: Classify, features: jax.Array, labels: jax.Array, of_features: float, of_batch: float
) -> jax.Array:
    """A mask `[n, width]` that is False for the features to mute.

    They are those with the steepest slope of the true logit, in the examples whose confidence
    muting them lowers most.
    """
    logits, pull_back = jax.vjp(classify, features)
    truth = jax.nn.one_hot(labels, logits.shape[1])
    kept = ~_highest(pull_back(truth)[0], of_features)
    fall = jax.nn.softmax(logits) - jax.nn.softmax(classify(features * kept))
    return kept | ~_highest((fall * truth).sum(axis=1), of_batch)[:, None]


def _highest(values: jax.Array, share: float) -> jax.Array:
    """Marks the top `share` of the last axis."""
    count = jnp.round(share * values.shape[-1]).astype(int)
    falling = jax.lax.top_k(values, values.shape[-1])[0]
    return values > jnp.take(falling, count, axis=-1, mode="clip")[..., None]


class RSC(GradientMethod):
    """Mutes the features that the classifier relies on most, so that it must find others."""

    of_features: float = setting(1 / 3, uniform(0.05, 0.5), below=1)
    of_batch: float = setting(1 / 3, uniform(0.05, 0.5), below=1)

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        features = model.network.encoder(batch.inputs)
        network, fixed = jax.lax.stop_gradient((model.network, features))
        kept = challenge(network.classify, fixed, batch.labels, self.of_features, self.of_batch)
        logits = model.network.classify(features * kept)
        return {"cross-entropy": cross_entropy(logits, batch.labels).mean()}
