"""A column of the user's table."""

import contextlib
from collections.abc import Iterator
from typing import Self

import numpy as np

from causal_jax.data import identifiers
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.suspects.probe import MIN_MARKED, Probe
from causal_jax.suspects.protocol import Context, NotHere, Suspect

PREFIX = "column:"
MOST_VALUES = 100
"""Of a column of text. The rarer ones count as one."""
SPARSE = 0.5
"""A column that is blank in this share of the rows holds marks, from which the rest are guessed."""


class Column(Suspect):
    """Its values are one-hot, or a run of steps if it holds many different numbers."""

    kind = "column"
    needs = "a table with other columns"
    plainness = 2.5
    reason = None

    def __init__(self, column: str, context: Context) -> None:
        self.name, self.column = PREFIX + column, column
        pool = context.pool or context.data
        cells = pool.column(column)
        levels, sizes = np.unique(cells, return_counts=True)
        self.levels, self.steps = np.sort(levels[np.argsort(-sizes)[:MOST_VALUES]]), _steps(cells)
        self.probe, filled = None, sizes[levels != ""]
        is_sparse = (
            (cells == "").mean() >= SPARSE and len(filled) > 1 and filled.min() >= MIN_MARKED
        )
        if is_sparse and self.steps is None and pool.vectors is not None:
            self.probe = Probe.fit(pool, cells, embedded=context.embedded)
        self.is_exact = self.probe is None and self.steps is None

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text if text.startswith(PREFIX) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [PREFIX + column for column in context.data.columns]

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        if why := identifiers.passed_over(context.data).get(name.removeprefix(PREFIX)):
            raise InputError(f"--ignore {name} can't be used, as {why}; choose another column")
        return name in cls.choices(context)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        if name.removeprefix(PREFIX) not in context.data.columns:
            raise NotHere(f"this data has no {name}")
        return cls(name.removeprefix(PREFIX), context)

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        unfit = identifiers.passed_over(context.pool or context.data)
        return (cls(name, context) for name in context.data.columns if name not in unfit)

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
