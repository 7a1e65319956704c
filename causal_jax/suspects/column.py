"""A column of the user's table."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from causal_jax.data import identifiers
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.suspects.probe import FEWEST, Probe
from causal_jax.suspects.protocol import Context, Suspect

PREFIX = "column:"
MOST_VALUES = 100
"""Of a column of text. The rarer ones count as one."""
SPARSE = 0.5
"""A column that is blank in this share of the rows holds marks, from which the rest are guessed."""


class Column(Suspect):
    """Its values are one-hot, or a run of steps if it holds many different numbers."""

    kind = "column"
    needs = "a table with other columns"
    removed_unasked = False

    def __init__(self, column: str, context: Context) -> None:
        self.name, self.column = PREFIX + column, column
        pool = context.pool or context.data
        cells = pool.column(column)
        levels, sizes = np.unique(cells, return_counts=True)
        self.levels, self.steps = np.sort(levels[np.argsort(-sizes)[:MOST_VALUES]]), _steps(cells)
        self.probe, filled = None, sizes[levels != ""]
        is_sparse = (cells == "").mean() >= SPARSE and len(filled) > 1 and filled.min() >= FEWEST
        if is_sparse and self.steps is None and pool.vectors is not None:
            self.probe = Probe.fit(pool, cells, embedded=context.traits_embedded)

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text if text.startswith(PREFIX) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [PREFIX + column for column in context.data.columns]

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        if why := cls.passed_over(context).get(name):
            raise InputError(f"--ignore {name} can't be used, as {why}; choose another column")
        return name in cls.choices(context)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(name.removeprefix(PREFIX), context)

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        unfit = cls.passed_over(context)
        return (cls.named(name, context) for name in cls.choices(context) if name not in unfit)

    @classmethod
    def passed_over(cls, context: Context) -> dict[str, str]:
        data = context.pool or context.data
        found = {PREFIX + name: _unfit(name, data) for name in data.columns}
        found |= {PREFIX + name: identifiers.WHY for name in data.withheld}
        return {name: why for name, why in found.items() if why}

    @classmethod
    def subject(cls, name: str) -> str:
        return f"the column “{name.removeprefix(PREFIX)}”"

    def values(self, data: Dataset) -> np.ndarray:
        if self.probe:
            return self.probe(data)
        cells = data.column(self.column)
        if self.steps is None:
            return (cells[:, None] == self.levels).astype(np.float32)
        numbers = _numbers(cells)
        return np.column_stack([numbers[:, None] > self.steps, np.isnan(numbers)]).astype("f4")

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 6


def _numbers(cells: np.ndarray) -> np.ndarray:
    """NaN where a cell is blank, or holds a word such as `unknown`."""
    levels, which = np.unique(cells, return_inverse=True)
    found = np.full(len(levels), np.nan)
    for at, level in enumerate(levels.tolist()):
        with contextlib.suppress(ValueError):
            found[at] = float(level.replace(",", "."))
    return np.where(np.isfinite(found), found, np.nan)[which]


def _steps(cells: np.ndarray) -> np.ndarray | None:
    """The numbers that cut a column into eighths, if it is a column of many numbers."""
    numbers = (found := _numbers(cells))[~np.isnan(found)]
    if len(np.unique(numbers)) <= max(10, len(np.unique(cells)) / 2):
        return None
    return np.unique(np.quantile(numbers, np.linspace(0, 1, 9)[1:-1]))


def _unfit(name: str, data: Dataset) -> str | None:
    """Why a column is no condition that examples share."""
    filled = (cells := data.columns[name]) != ""
    levels, which = np.unique(cells, return_inverse=True)

    def fixes(other: np.ndarray) -> bool:
        return len(np.unique(np.column_stack([which, other])[filled], axis=0)) == len(
            set(which[filled])
        )

    if len(levels) < 2:
        return f"it {'has one value' if filled.any() else 'is blank'} outside the test split"
    if identifiers.identifies(name, data):
        return identifiers.WHY
    if _steps(cells) is not None:
        return None
    # If one class is blank throughout, its being filled in gives the class away too.
    is_label = fixes(data.labels) and not set(data.labels[filled]) <= set(data.labels[~filled])
    return "it only repeats the class" if is_label else None
