"""The schedule that IRM and VREx share."""

import jax
import jax.numpy as jnp
import optax

from causal_jax.algorithms import Batch, GradientMethod, State, Terms, setting


class WarmedUp(GradientMethod):
    """A penalty whose weight is 1 for the first `warm_up` of the steps, and then `weight`.

    Adam starts afresh at the switch, because its moments belong to the old scale of the loss.
    """

    weight: float = setting(1.0)
    warm_up: float = setting(0.1, below=1)
    divergence = 1e8

    def weight_at(self, batch: Batch) -> jax.Array:
        """The penalty's weight at this step."""
        return jnp.where(batch.step >= self._switch(batch), self.weight, 1.0)

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        fresh = optax.tree.zeros_like(state.optimiser)
        optimiser = optax.tree.where(batch.step == self._switch(batch), fresh, state.optimiser)
        return super().step(State(state.model, optimiser), batch, key)

    def _switch(self, batch: Batch) -> jax.Array:
        return jnp.round(self.warm_up * batch.steps)
