"""Empirical risk minimisation, and the two variants that serve as controls."""

import jax
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Model, Task, Terms, cross_entropy, setting
from causal_jax.data import views


class ERM(GradientMethod):
    """The mean cross-entropy."""


class LinearERM(GradientMethod):
    """ERM with no adapter: logistic regression on the features."""

    takes = "features"

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        return Model(task.network(rngs, body="identity", widths=(), head=self.head))


class ViewsERM(GradientMethod):
    """ERM on the random views that the two-view Stage I learns from."""

    warp: float = setting(views.WARP)
    takes = "images"

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        seen = 255 * views.random_view(key, batch.inputs / 255, self.warp)
        return {"cross-entropy": cross_entropy(model.network(seen), batch.labels).mean()}
