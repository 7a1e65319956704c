"""The batch, the model and the state that a step of training works on."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from causal_jax.models.network import Network
from causal_jax.training.setup import Pace

Observer = Callable[[Network], dict[str, Any]]
"""Looks at a copy of the network at each check. Training records its answer, and never reads it."""


class Logged(NamedTuple):
    """A number among a loss's terms that is written to the log, and is not minimised."""

    value: jax.Array


Terms = dict[str, Any]
"""The named parts of a loss, already weighted. Training minimises their sum, less any `Logged`."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """As many examples from each source, interleaved, at step `step` of `steps`.

    While a shortcut is being removed, `offsets` is what the head adds to each example's logits.
    """

    inputs: jax.Array
    labels: jax.Array
    step: jax.Array
    steps: jax.Array
    sources: int = dataclasses.field(metadata={"static": True})
    offsets: jax.Array | None = None
    pace: Pace = dataclasses.field(default=Pace(), metadata={"static": True})

    @property
    def domains(self) -> jax.Array:
        """The source of each example."""
        return jnp.arange(len(self.labels)) % self.sources

    def by_domain(self, values: jax.Array) -> jax.Array:
        """Rearranges `[n, ...]` as `[sources, n / sources, ...]`."""
        return values.reshape(-1, self.sources, *values.shape[1:]).swapaxes(0, 1)

    def to_examples(self, values: jax.Array) -> jax.Array:
        """Gives each example its domain's row of `[sources, ...]`."""
        return jnp.tile(values, (len(self.labels) // self.sources,) + (1,) * (values.ndim - 1))

    def of_domains(self, domains: jax.Array) -> "Batch":
        """The batch of these sources alone, in this order."""

        def pick(values: jax.Array) -> jax.Array:
            rest = values.shape[1:]
            return values.reshape(-1, self.sources, *rest)[:, domains].reshape(-1, *rest)

        inputs, labels, offsets = jax.tree.map(pick, (self.inputs, self.labels, self.offsets))
        return Batch(inputs, labels, self.step, self.steps, len(domains), offsets, self.pace)

    def unbiased(self, key: jax.Array) -> jax.Array:
        """Rows drawn from each source so that the shortcut says nothing of the class."""
        assert self.offsets is not None
        rarity = -jnp.take_along_axis(jax.nn.log_softmax(self.offsets), self.labels[:, None], 1)
        rarity = self.by_domain(rarity[:, 0])
        places = jax.random.categorical(key, rarity[None], shape=rarity.shape[::-1])
        return places.ravel() * self.sources + self.domains

    def average(self, so_far: jax.Array, newest: jax.Array, momentum: float) -> jax.Array:
        """A moving average. Over the first steps it is the plain mean, so it needs no start."""
        return so_far + jnp.maximum(1 - momentum, 1 / (self.step + 1)) * (newest - so_far)


class Model(nnx.Module):
    """The network to keep, and any parts that only training needs, such as an adversary.

    Each part has an optimiser state of its own. An `nnx.BatchStat` is memory: `loss` may set it.
    A part may also hold random state, as `nnx.Dropout` does.
    """

    def __init__(self, network: Network, **helpers: Any) -> None:
        self.network = network
        for name, helper in helpers.items():
            setattr(self, name, helper)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class State(NamedTuple):
    """All that changes in training."""

    model: Model
    optimiser: dict[str, optax.OptState]
