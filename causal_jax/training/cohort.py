"""Runs that train as one array program: a grid of seeds × settings of one method."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax._internal import devices
from causal_jax.data import augment
from causal_jax.data.batches import Batches, Loaded
from causal_jax.data.splits import Sources
from causal_jax.errors import InputError
from causal_jax.models.network import Network
from causal_jax.training.evaluation import over_runs, stack
from causal_jax.training.log import Log
from causal_jax.training.protocol import GradientMethod
from causal_jax.training.setup import Pace, Setup, Task
from causal_jax.training.state import Batch, Observer, State, Terms

MIN_EXAMPLES_PER_CLASS = 4
"""Batches are paired by class when they would hold fewer examples of a class than this."""


@dataclasses.dataclass(frozen=True)
class Search:
    """One seed's sources, and the settings to try on them.

    The settings may differ only in their float fields. `logs` has a log for each, or is empty.
    """

    methods: Sequence[GradientMethod]
    sources: Sources
    seed: int
    observer: Observer | None = None
    start: Network | None = None
    logs: Sequence[Log] = ()


@dataclasses.dataclass(frozen=True)
class Layout:
    """The static facts of a compiled step. Passing flat arrays keeps each call cheap.

    Random keys among the leaves travel as plain numbers, and `key_types` says which those are.
    """

    structure: Any
    key_types: tuple[Any, ...]
    sources: int
    batch: int
    pace: Pace

    def with_keys(self, leaves: list[jax.Array]) -> Any:
        """The states, as a method's step takes them."""
        return self.structure.unflatten(
            leaf if kind is None else jax.random.wrap_key_data(leaf, impl=kind)
            for leaf, kind in zip(leaves, self.key_types, strict=True)
        )


def _key_type(leaf: Any) -> Any:
    is_key = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_impl(leaf) if is_key else None


def _without_keys(tree: Any) -> Any:
    return jax.tree.map(lambda x: x if _key_type(x) is None else jax.random.key_data(x), tree)


def _refuse_a_changed_network(network: Network) -> None:
    """A saved model is rebuilt from its `Architecture`, which knows of no added layers."""
    for path, module in nnx.iter_modules(network):
        if isinstance(module, nnx.Dropout | nnx.BatchNorm):
            raise InputError(
                f"network.{'.'.join(map(str, path))} would stay in training mode, and could not be "
                f"saved; give the {type(module).__name__} to Model(network, name=...), and call it "
                "in `loss`"
            )


class Cohort:
    """The states of all runs, on the devices, with leading axes `[seeds, settings]`."""

    def __init__(self, searches: Sequence[Search], setup: Setup) -> None:
        self.setup = setup
        first, data = searches[0].methods[0], searches[0].sources.train
        sources = len(data.domain_names)
        first.check(type(first).__name__, sources, data.holds_images)
        self.shape = len(searches), len(searches[0].methods)
        sparse = setup.batch_size * sources < MIN_EXAMPLES_PER_CLASS * len(data.classes)
        paired = first.needs_positives and sparse

        states, self.batches = [], []
        for search in searches:
            train = search.sources.train
            if not first.supervised:
                train = dataclasses.replace(train, labels=np.zeros_like(train.labels), offsets=None)
            task = dataclasses.replace(Task.of(train, setup), start=search.start)
            state = first.init(jax.random.key(search.seed), task)
            _refuse_a_changed_network(state.model.network)
            states.append((state, state.model.network if first.swad else None))
            self.batches.append(
                Batches(train, setup.batch_size, search.seed, setup.augment, paired)
            )
        leaves, structure = jax.tree.flatten(stack(_without_keys(states)))
        key_types = tuple(map(_key_type, jax.tree.leaves(states[0])))
        self.layout = Layout(structure, key_types, sources, setup.batch_size * sources, setup.pace)
        self.set([np.repeat(leaf[:, None], self.shape[1], axis=1) for leaf in leaves])
        settings = stack([stack(search.methods) for search in searches])
        self.methods = devices.replicate(jax.tree.map(np.float32, settings))
        self.seeds = devices.replicate(np.array([search.seed for search in searches], np.uint32))

    def set(self, leaves: list[np.ndarray]) -> None:
        """Replaces the states."""
        self.leaves = devices.replicate(leaves)

    def snapshot(self) -> tuple[State, Network | None]:
        """A host copy of the states, and of SWAD's mean of the weights since the last check."""
        return self.layout.structure.unflatten(map(np.array, devices.to_host(self.leaves)))

    def load(self, step: int, steps: int) -> Loaded:
        """What `Batches.load` gives, as `[seeds, steps, batch, ...]`, split among the devices."""

        def shard(*seeds: np.ndarray) -> jax.Array:
            return devices.shard_local(np.stack(seeds) if seeds[1:] else seeds[0][None], axis=2)

        each = [batches.load(step, steps) for batches in self.batches]
        loaded = jax.tree.map(shard, *(own._replace(table=None) for own in each))
        return loaded._replace(table=[own.table for own in each])

    def advance(self, step: int, loaded: Loaded) -> Terms:
        """Takes a step for each loaded batch, and returns the terms `[seeds, settings, steps]`."""
        clock = np.array([step, self.setup.steps, self.setup.evaluate_every], np.int32)
        arguments = self.methods, self.seeds, devices.replicate(clock), loaded
        self.leaves, terms = compiled_steps()(self.layout, self.leaves, *arguments)
        return terms


@functools.cache
def compiled_steps() -> Any:
    """`take_steps` under `jit`, with the old states donated and the new ones replicated."""
    return jax.jit(take_steps, static_argnums=0, donate_argnums=1, out_shardings=devices.sharding())


def take_steps(
    layout: Layout,
    leaves: list[jax.Array],
    methods: GradientMethod,
    seeds: jax.Array,
    clock: jax.Array,
    loaded: Loaded,
) -> tuple[list[jax.Array], Terms]:
    """Advances every run. A batch's padding is cut off here, so no loss ever sees it."""
    start, steps, period = clock
    tables = jax.tree.map(lambda *seeds: jnp.stack(seeds), *loaded.table)

    def run(leaves: Any, method: GradientMethod, seed: jax.Array, data: Loaded, table: Any) -> Any:
        def one_step(leaves: Any, given: tuple[jax.Array, Loaded]) -> tuple[Any, Terms]:
            step, own = given[0], jax.tree.map(lambda part: part[: layout.batch], given[1])
            x = own.inputs if table is None else table[own.inputs]
            x = x if own.changes is None else augment.apply(x, own.changes)
            state, mean = layout.with_keys(leaves)
            batch = Batch(x, own.labels, step, steps, layout.sources, own.offsets, layout.pace)
            key = jax.random.fold_in(jax.random.key(seed + 1), step)
            state, terms = method.step(state, batch, key)
            pairs = zip(jax.tree.leaves(mean), jax.tree.leaves(state.model.network), strict=False)
            means = [old + (new - old) / (step % period + 1) for old, new in pairs]
            return jax.tree.leaves(_without_keys(state)) + means, terms

        given = start + jnp.arange(len(data.labels)), data
        if len(data.labels) > 1:
            return jax.lax.scan(one_step, leaves, given)
        leaves, terms = one_step(leaves, jax.tree.map(lambda part: part[0], given))
        return leaves, jax.tree.map(lambda term: term[None], terms)

    seed_count, setting_count = leaves[0].shape[:2]
    settings = over_runs(run, setting_count, (0, 0, None, None, None))
    every = over_runs(settings, seed_count, (0, 0, 0, 0, 0))
    return every(leaves, methods, seeds, loaded._replace(table=None), tables)
