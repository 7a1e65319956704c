"""The compiled steps of `estimate`: each row's rates, and each donor's effect on those rates."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from causal_jax._internal import devices
from causal_jax.pns import hybrids
from causal_jax.pns.design import RING
from causal_jax.pns.hit_table import HitTable
from causal_jax.pns.hybrids import StepShape
from causal_jax.pns.scores import Rates


class Groups(NamedTuple):
    """Rows `[groups, rows, features]`, with labels and weights `[groups, rows, domains]`.

    A row's weight is zero outside its own domain, and zero everywhere if it is padding.
    """

    z: Any
    label: Any
    weight: Any


class Hits(NamedTuple):
    """How often hybrids gave some class, as whole numbers: their sums are exact in any order.

    Attributes:
        found: `[groups, rows, donor domains, segments]`, weighted hits.
        own_slot: what a row would add to them by drawing itself.
        offered: `[groups, 1, donor domains, 1]`, the weight of the donors.
    """

    found: Any
    own_slot: Any
    offered: Any

    def rate(self, self_chance: Any) -> Any:
        """A ring never offers a row its own slot, so that part of the mean is filled in here."""
        return (self.found + self_chance * self.own_slot) / self.offered


class Counts(NamedTuple):
    """What one step found.

    Attributes:
        hits: of the label with the segment alone, of the label without it, and of the untouched
            prediction without it.
        correct, usable: `[groups, rows]`, about the untouched prediction.
        effects: `[groups, donors, 4, domains, segments]`, how a domain's `Rates` with this one
            donor differ from its rates with all of them. None unless the plan asks for them.
    """

    hits: tuple[Hits, ...]
    correct: Any
    usable: Any
    effects: Any


def row_rates(hits: tuple[Hits, ...], correct: Any, shares: Any, self_chance: Any) -> Rates:
    """Each `[groups, rows, segments]`. The host repeats this in float64, for the scores."""
    shares = shares[None, None, None]
    suffices, nc, agreement = ((shares @ each.rate(self_chance))[:, :, 0] for each in hits)
    return Rates(1 - suffices, nc, correct[..., None] * (1 - nc) * suffices, agreement)


def count_rings(
    classify: Any, layout: Any, shares: Any, chance: Any, rings: Groups, *, plan: StepShape
) -> Counts:
    """Counts the rings of `design.deal`, given as consecutive groups.

    Args:
        shares: `[domains]`, the weight of each among the donors.
        chance: how often a row should draw its own slot.
    """
    rows = hybrids.split(classify, layout, rings.z, plan)
    own, usable = hybrids.predict(classify, rows)
    following = np.roll(np.arange(len(own)).reshape(-1, RING), -1, axis=1).ravel()
    taken = hybrids.predict_hybrids(classify, layout, rows, rows, following, plan)
    weight, label, correct = rings.weight, rings.label, own == rings.label
    # A group's hybrids test its own necessity, and the sufficiency of the group ahead.
    alone = HitTable.of_givers(taken, _ahead(label))
    without, agrees = HitTable.of_takers(taken, label), HitTable.of_takers(taken, own)
    hits = (
        _behind(_count(alone, weight, _ahead(correct))),
        _count(without, _ahead(weight), correct),
        _count(agrees, _ahead(weight), jnp.ones_like(correct)),
    )
    if not plan.effects:
        return Counts(hits, correct, usable, None)
    mix = weight / weight.sum(axis=1, keepdims=True).clip(1)
    found = row_rates(hits, correct, shares, chance), correct, mix
    as_segment = _behind(_segment_effects(without, agrees, *found))
    return Counts(hits, correct, usable, as_segment + _complement_effects(alone, *_ahead(found)))


def count_all_pairs(
    classify: Any, layout: Any, shares: Any, pool: Groups, group: Groups, *, plan: StepShape
) -> Counts:
    """Counts one group of examples against one group that holds every donor.

    The weights of the examples must add up to 1 in each domain, over all steps.
    """
    rows, lenders = (hybrids.split(classify, layout, part.z, plan) for part in (group, pool))
    own, usable = hybrids.predict(classify, rows)
    only = np.zeros(1, int)
    taken = hybrids.predict_hybrids(classify, layout, rows, lenders, only, plan)
    given = hybrids.predict_hybrids(classify, layout, lenders, rows, only, plan)
    alone, correct = HitTable.of_givers(given, group.label), own == group.label
    without, agrees = HitTable.of_takers(taken, group.label), HitTable.of_takers(taken, own)
    hits = tuple(_count(table, pool.weight, None) for table in (alone, without, agrees))
    if not plan.effects:
        return Counts(hits, correct, usable, None)
    found = row_rates(hits, correct, shares, 0), correct, group.weight
    effects = _segment_effects(without, agrees, *found) + _complement_effects(alone, *found)
    return Counts(hits, correct, usable, effects)


@functools.cache
def compiled(step: Callable[..., Counts], linear: bool) -> Callable[..., Counts]:
    """`step` on every device, with its last argument split among them.

    With a linear head on a CPU, XLA is asked to optimise less, which halves the time to compile.
    """

    def on_every_device(*arguments: Any, plan: StepShape) -> Counts:
        split, on_one = PartitionSpec(devices.AXIS), functools.partial(step, plan=plan)
        specs = (*[PartitionSpec()] * (len(arguments) - 1), split)
        mapped = jax.shard_map(
            on_one, mesh=devices.mesh(), in_specs=specs, out_specs=split, check_vma=False
        )
        # The default on GPUs and TPUs rounds the operands, which would flip close predictions.
        with jax.default_matmul_precision("highest"):
            return mapped(*arguments)

    plainly = linear and devices.on_cpu() and jax.__version_info__ < (0, 11)
    options = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
    return jax.jit(
        on_every_device, static_argnames="plan", compiler_options=options if plainly else None
    )


def _turn(tree: Any, steps: int) -> Any:
    def turn(array: Array) -> Array:
        rings = array.reshape(-1, RING, *array.shape[1:])
        return jnp.roll(rings, steps, 1).reshape(array.shape)

    return jax.tree.map(turn, tree)


def _ahead(tree: Any) -> Any:
    """Gives each group the values of the next one in its ring."""
    return _turn(tree, -1)


def _behind(tree: Any) -> Any:
    return _turn(tree, 1)


def _count(table: HitTable, weight: Array, own_hit: Array | None) -> Hits:
    """In a ring, a row's `own_hit` stands in for that with the donor from its own stratum."""
    total = table.over_donors(weight[..., None])
    offered = weight.sum(axis=1).clip(1)[:, None, :, None]
    if own_hit is None:
        return Hits(total, 0 * offered, offered)
    change = own_hit[:, :, None] - table.diagonal()
    return Hits(total, weight[..., None] * change[:, :, None], offered)


def _complement_effects(alone: HitTable, rates: Rates, correct: Array, mix: Array) -> Array:
    """What the donors of complements do to the four rates."""
    slopes = -jnp.ones_like(rates.sf), correct[..., None] * (1 - rates.nc)
    on_sf, on_pns = _effects(alone, 1 - rates.sf, slopes, mix)
    none = jnp.zeros_like(on_sf)
    return jnp.stack([on_sf, none, on_pns, none], axis=2)


def _segment_effects(
    without: HitTable, agrees: HitTable, rates: Rates, correct: Array, mix: Array
) -> Array:
    """What the donors of segments do to the four rates."""
    ones = jnp.ones_like(rates.nc)
    on_nc, on_pns = _effects(without, rates.nc, (ones, correct[..., None] * (rates.sf - 1)), mix)
    (on_agreement,) = _effects(agrees, rates.agreement, (ones,), mix)
    return jnp.stack([jnp.zeros_like(on_nc), on_nc, on_pns, on_agreement], axis=2)


def _effects(
    table: HitTable, mean: Array, slopes: tuple[Array, ...], mix: Array
) -> tuple[Array, ...]:
    """For each slope, `Σ mix · slope · (hit − mean)` as `[groups, donors, domains, segments]`."""
    weights = jnp.stack(slopes, axis=2)[:, :, :, None] * mix[:, :, None, :, None]
    centre = (weights * mean[:, :, None, None]).sum(axis=1, keepdims=True)
    effects = table.over_rows(weights) - centre
    return tuple(effects[:, :, at] for at in range(len(slopes)))
