"""From "Distributionally Robust Neural Networks for Group Shifts" (Sagawa et al.)."""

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


class GroupDRO(GradientMethod):
    """Weights the domains by q ∝ q · exp(`eta` · loss), so that hard ones count for more."""

    eta: float = setting(0.01, log_uniform(1e-3, 0.1))
    least_sources = 2

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        log_weights = nnx.BatchStat(jnp.zeros(task.domains))
        return Model(task.network(rngs, head=self.head), log_weights=log_weights)

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        risks = batch.by_domain(cross_entropy(model.network(batch.inputs), batch.labels)).mean(1)
        raised = model.log_weights[...] + self.eta * jax.lax.stop_gradient(risks)
        model.log_weights[...] = jax.nn.log_softmax(raised)
        return {"cross-entropy": (jax.nn.softmax(raised) * risks).sum()}
