"""From "Learning to Generalize: Meta-Learning for Domain Generalization" (Li et al.)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Model, Terms, log_uniform, setting
from causal_jax.training.protocol import take_apart


class MLDG(GradientMethod):
    """Asks that a step on the meta-train domains also help the meta-test domain. First order.

    Each source in turn is the one meta-test domain, so two sources are enough. The inner step is
    the first step of a fresh Adam, as in DomainBed.
    """

    beta: float = setting(1.0, log_uniform(0.1, 10))
    least_sources = 2

    def gradients(self, model: Model, batch: Batch, key: jax.Array) -> tuple[Any, Model, Terms]:
        order = (jnp.arange(batch.sources) + batch.step) % batch.sources
        inner, model, train = super().gradients(model, batch.of_domains(order[1:]), key)

        graph, parameters, memory = take_apart(model)
        direction = jax.tree.map(lambda g: g / (jnp.abs(g) + 1e-8), inner)
        stepped = optax.tree.add_scale(parameters, -self.rate_at(batch), direction)
        ahead = nnx.merge(graph, stepped, memory, copy=True)
        outer, _, test = super().gradients(ahead, batch.of_domains(order[:1]), key)

        terms = {
            "meta-train": train["cross-entropy"],
            "meta-test": self.beta * test["cross-entropy"],
        }
        return optax.tree.add_scale(inner, self.beta, outer), model, terms
