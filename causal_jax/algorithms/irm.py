"""From "Invariant Risk Minimization" (Arjovsky et al.)."""

import chex
import jax

from causal_jax.algorithms import Batch, Model, Terms, cross_entropy, log_uniform, setting, uniform
from causal_jax.algorithms.warm_up import WarmedUp


def irm_penalty(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The squared slope of each domain's loss for a scale on the logits, averaged over domains.

    The square is the product of the slopes of the even and the odd examples, which is unbiased.
    `logits` is `[domains, n, classes]` and `labels` is `[domains, n]`; n may be odd.
    """
    chex.assert_shape(logits, (*labels.shape, None))
    chex.assert_rank(labels, 2)
    errors = jax.nn.softmax(logits) - jax.nn.one_hot(labels, logits.shape[-1])
    slopes = (errors * logits).sum(axis=-1)
    return (slopes[:, ::2].mean(axis=1) * slopes[:, 1::2].mean(axis=1)).mean()


class IRM(WarmedUp):
    """Asks that one classifier be optimal in every domain."""

    weight: float = setting(100.0, log_uniform(0.1, 1e5))
    warm_up: float = setting(0.1, uniform(0, 0.8), below=1)
    version = 2

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        logits = model.network(batch.inputs)
        penalty = irm_penalty(batch.by_domain(logits), batch.by_domain(batch.labels))
        return {
            "cross-entropy": cross_entropy(logits, batch.labels).mean(),
            "invariance": self.weight_at(batch) * penalty,
        }
