"""From "Invariant Learning via Probability of Sufficient and Necessary Causes" (Yang et al.)."""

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
from causal_jax.algorithms.irm import irm_penalty
from causal_jax.models.mlp import MLP


class CaSN(GradientMethod):
    """CaSN(IRM), with the terms of its authors' release.

    From the features u, two networks of three layers give a cause z and an intervention δ. The
    head should be right on z, and wrong on z + δ. The IRM term starts after `warm_up` of the steps.
    """

    necessity: float = setting(0.001, log_uniform(1e-4, 1e-2))
    size: float = setting(0.01)
    contrast: float = setting(0.1)
    prior: float = setting(0.5, log_uniform(0.01, 1))
    invariance: float = setting(0.001, log_uniform(1e-4, 1))
    warm_up: float = setting(0.2, below=1)

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        width = task.feature_width()
        network = task.network(rngs, head=self.head, neck=(width,) * 3)
        return Model(network, intervener=MLP(width, width, hidden=(width, width), rngs=rngs))

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        network, labels = model.network, batch.labels
        assert network.neck is not None
        u = network.encoder(batch.inputs)
        z, delta = network.neck(u), model.intervener(u)
        logits, intervened = network.head(z), network.head(z + delta)
        anchor = labels[:, None] / logits.shape[1]
        change = jax.nn.sigmoid(logits) - jax.nn.sigmoid(intervened)
        irm = irm_penalty(batch.by_domain(logits), batch.by_domain(labels)) / len(labels)
        return {
            "cross-entropy": cross_entropy(logits, labels).mean(),
            "necessity": -self.necessity * cross_entropy(intervened, labels).mean(),
            "size": self.size * jnp.linalg.norm(delta**2 - 1),
            "contrast": -self.contrast * jnp.square(change).mean(),
            "prior": self.prior * (jnp.square(z - anchor).mean() + jnp.square(u - anchor).mean()),
            "invariance": self.invariance * (batch.step >= self.warm_up * batch.steps) * irm,
        }
