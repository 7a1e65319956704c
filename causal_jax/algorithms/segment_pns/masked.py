"""Stage II of segment PNS: a head that reads only some of the features (eq. 23, 33)."""

import dataclasses
import functools

import jax
import numpy as np
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Model, State, Task, Terms
from causal_jax.models.network import Architecture


class MaskedHead(GradientMethod):
    """ERM on the features where `mask` is 1. The head's weights for the others are zero.

    The mask is traced, so a selection and its controls share one compiled program.
    """

    mask: jax.Array

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        return Model(task.network(rngs, body="identity", widths=(), head=self.head))

    def init(self, key: jax.Array, task: Task) -> State:
        """One compiled program, as a sweep starts hundreds of heads on standardised features."""
        return _first_state(self, key, task.architecture)

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        masked = dataclasses.replace(batch, inputs=batch.inputs * self.mask[None])
        state, terms = super().step(state, masked, key)
        first = state.model.network.head.layers[0]
        first.kernel[...] = first.kernel[...] * self.mask[:, None]
        return state, terms


@functools.partial(jax.jit, static_argnums=2)
def _first_state(method: MaskedHead, key: jax.Array, plan: Architecture) -> State:
    return GradientMethod.init(method, key, Task(plan, 1, np.zeros(plan.input_shape), 1.0))
