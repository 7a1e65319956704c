"""Training examples in which some suspects earn a classifier nothing.

An intact image comes with the offsets of `removal`. A region is also exchanged with that of a donor
of any class, which is the paper's intervention in pixels, and then needs no offset.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from causal_jax.algorithms.linear import Objective
from causal_jax.data.record import Dataset
from causal_jax.suspects.expert import joint_expert
from causal_jax.suspects.pasting import swap_of_parts
from causal_jax.suspects.protocol import Context, Suspect, Swap
from causal_jax.training import logistic

SWAPPED = 0.75
"""The share of a batch."""


class Drawn(NamedTuple):
    """Each is the image in `rows`, with the region of `donors` under `swaps`, or intact at −1."""

    rows: np.ndarray
    donors: np.ndarray
    swaps: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    def take(self, some: np.ndarray) -> Self:
        return type(self)(*(column[some] for column in self))


class Lessons:
    """For the data of a context. `swapped` names those of the suspects that have `swaps`."""

    def __init__(self, suspects: Sequence[Suspect], context: Context, *, swap: bool = True) -> None:
        self.data = data = context.data
        swaps = {s: found for s in suspects if swap and (found := _swap_of(s, context))}
        self.swaps, self.swapped = list(swaps.values()), [suspect.name for suspect in swaps]
        left = [[s for s in suspects if s is not gone] for gone in (*swaps, None)]
        self._objectives = [_objective(some, data) for some in left]

    def all(self, swaps: int, rng: np.random.Generator) -> Drawn:
        """Every image as it is, and then each with so many swaps of every region."""
        rows = [
            np.arange(len(self.data)),
            *(s.possible.nonzero()[0].repeat(swaps) for s in self.swaps),
        ]
        which = np.repeat(np.arange(-1, len(self.swaps)), list(map(len, rows)))
        return self._drawn(np.concatenate(rows), which, rng)

    def batch(self, size: int, rng: np.random.Generator) -> Drawn:
        """A sample in which the weights are spent, so that every example counts the same."""
        which = np.full(size, -1)
        if self.swaps:
            which[: int(SWAPPED * size)] = rng.integers(len(self.swaps), size=int(SWAPPED * size))
        rows = np.empty(size, int)
        for swap in np.unique(which):
            chances = self._objectives[swap].weights * (swap < 0 or self.swaps[swap].possible)
            rows[which == swap] = rng.choice(
                len(chances), sum(which == swap), p=chances / chances.sum()
            )
        return self._drawn(rows, which, rng)

    def _drawn(self, rows: np.ndarray, which: np.ndarray, rng: np.random.Generator) -> Drawn:
        labels, donors = self.data.labels, rows.copy()
        for at, swap in enumerate(self.swaps):
            chances = swap.possible / np.bincount(labels, swap.possible).clip(1)[labels]
            donors[which == at] = rng.choice(
                len(labels), sum(which == at), p=chances / chances.sum()
            )
        weights = np.stack([each.weights / each.weights.mean() for each in self._objectives])
        offsets = np.stack([np.asarray(each.offsets, np.float32) for each in self._objectives])
        return Drawn(rows, donors, which, labels[rows], weights[which, rows], offsets[which, rows])


def _swap_of(suspect: Suspect, context: Context) -> Swap | None:
    """None unless every class has images that can take part."""
    data, swap = context.data, suspect.swap(context.data)
    if swap is None and suspect.parts and context.parts:
        swap = swap_of_parts(context.parts, suspect.parts, data)
    return swap if swap and {*data.labels[swap.possible]} == {*data.labels} else None


def _objective(suspects: Sequence[Suspect], data: Dataset) -> Objective:
    [says] = joint_expert(suspects, data, logistic.balancing_weights(data))(data)
    return Objective.of(data, says, embedded=True)
