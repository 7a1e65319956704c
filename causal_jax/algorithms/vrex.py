"""From "Out-of-Distribution Generalization via Risk Extrapolation" (Krueger et al.)."""

import jax

from causal_jax.algorithms import Batch, Model, Terms, cross_entropy, log_uniform, setting, uniform
from causal_jax.algorithms.warm_up import WarmedUp


class VREx(WarmedUp):
    """Penalises the variance of the domains' losses."""

    weight: float = setting(10.0, log_uniform(0.1, 1e5))
    warm_up: float = setting(0.1, uniform(0, 0.8), below=1)
    least_sources = 2
    version = 2

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        risks = batch.by_domain(cross_entropy(model.network(batch.inputs), batch.labels)).mean(1)
        return {"cross-entropy": risks.mean(), "variance": self.weight_at(batch) * risks.var()}
