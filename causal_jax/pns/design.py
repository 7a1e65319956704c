"""Decides which examples lend their segments to which.

Examples are dealt into groups, each a stratified sample by domain and label, and four groups form
a ring. Every member of a group takes the segment of every member of the next. That hybrid is a
necessity draw for the one and a sufficiency draw for the other, so it is classified once and
counted twice. A member's two kinds of donor come from different groups, as eq. 29 needs. With a
separate pool, groups of examples and of donors alternate around the ring.

A place in a group is a slot. An example fills several if its domain is small, if it needs more
draws than a group has members, or to fill the last ring, and its slots then share its weight.
"""

from typing import NamedTuple

import numpy as np

from causal_jax.pns.inputs import Population

RING = 4
LARGEST_GROUP = 64
# The two neighbours of a group are dealt without replacement, which moves the joint PNS by
# O(1 / slots). This floor keeps that far below the sampling error of a small dataset.
MIN_SLOTS = 1024


class Design(NamedTuple):
    """`member` is `[rings, RING, group size]`, indices into the population."""

    member: np.ndarray
    draws: int


def deal(rng: np.random.Generator, population: Population, draws: int) -> Design:
    """Rings in which every example has at least `draws` donors of each kind."""
    scored, sizes = len(population.examples.names), population.sizes
    sides = (
        [range(scored)] if population.pool is None else [range(scored), range(scored, len(sizes))]
    )
    repeats = -(-draws // LARGEST_GROUP)

    def shape(size: int) -> tuple[int, int, np.ndarray]:
        columns = np.concatenate([_columns(sizes[side], size) for side in sides])
        groups = max((repeats * sizes / columns).max(), MIN_SLOTS / size)
        return RING * int(np.ceil(groups / RING)), size, columns

    # Every domain needs a slot in each group. If that leaves a large domain too few, larger
    # groups need fewer hybrids in all.
    least, domains = -(-draws // repeats), max(map(len, sides))
    shapes = shape(max(least, domains)), shape(max(least, 2 * domains))
    groups, size, columns = min(shapes, key=lambda option: option[0] * option[1] ** 2)

    order = np.lexsort((rng.random(len(population.label)), population.label, population.domain))
    members = np.split(order, np.cumsum(sizes)[:-1])
    strata = [_strata(rng, *pair, groups) for pair in zip(members, columns, strict=True)]
    dealt = [np.concatenate([strata[domain] for domain in side]).T for side in sides]
    fewest_slots = int((groups * columns // sizes)[:scored].min())
    return Design(np.stack(dealt, axis=1).reshape(-1, RING, size), size * fewest_slots)


def _columns(sizes: np.ndarray, group_size: int) -> np.ndarray:
    """Shares out a group's slots by domain size. Small domains weigh as much, so they get extra."""
    need = np.maximum(sizes, sizes.mean() / 2)
    columns = np.ones(len(sizes), int)
    for _ in range(group_size - len(sizes)):
        columns[(need / columns).argmax()] += 1
    return columns


def _strata(
    rng: np.random.Generator, members: np.ndarray, columns: np.integer, groups: int
) -> np.ndarray:
    """`[columns, groups]`: spreads `members` evenly over the slots, and shuffles each column."""
    slots = columns * groups
    position = (np.arange(slots) * len(members) + rng.integers(len(members))) // slots
    return rng.permuted(members[position].reshape(columns, groups), axis=1)
