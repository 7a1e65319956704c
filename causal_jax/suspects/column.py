"""A column of the user's table, or the domain."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.suspects.protocol import Context, Suspect

PREFIX = "column:"
MOST_VALUES = 100
"""A column of text with more different values than this names examples, and not conditions."""


class Column(Suspect):
    """Its values are one-hot, or a run of steps if it holds many different numbers."""

    kind = "column"
    needs = "a table with other columns, or two domains"
    is_a_label = True

    def __init__(self, column: str, data: Dataset) -> None:
        self.name, self.column = PREFIX + column, column
        self.levels, self.steps = np.unique(data.column(column)), None
        with contextlib.suppress(ValueError):
            numbers = np.array([float(value) for value in self.levels if value])
            if len(numbers) > 10 and np.isfinite(numbers).all():
                self.steps = np.unique(np.quantile(numbers, np.linspace(0, 1, 9)[1:-1]))
        if self.steps is None and len(self.levels) > MOST_VALUES:
            raise InputError(
                f"the column {column!r} has {len(self.levels):,} different values, too many to be "
                f"a condition that images share; choose one with up to {MOST_VALUES}"
            )

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text if text.startswith(PREFIX) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        domain = ["domain"] * (len(context.data.domain_names) > 1)
        return [PREFIX + column for column in (*domain, *context.data.columns)]

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        return name in cls.choices(context) and bool(cls.named(name, context))

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(name.removeprefix(PREFIX), context.data)

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        """In an audit, all but those that name examples or repeat the class."""
        data = context.data
        for name in cls.choices(context) if context.foreign else ():
            values, which = np.unique(data.column(name.removeprefix(PREFIX)), return_inverse=True)
            repeats = len(np.unique(which * len(data.classes) + data.labels)) == len(values)
            if 1 < len(values) <= len(data) / 5 and not repeats:
                with contextlib.suppress(InputError):
                    yield cls.named(name, context)

    @classmethod
    def subject(cls, name: str) -> str:
        column = name.removeprefix(PREFIX)
        return "the domain" if column == "domain" else f"the column “{column}”"

    def values(self, data: Dataset) -> np.ndarray:
        cells = data.column(self.column)
        if self.steps is None:
            return (cells[:, None] == self.levels).astype(np.float32)
        numbers = np.array([float(cell or "nan") for cell in cells])
        return np.column_stack([numbers[:, None] > self.steps, np.isnan(numbers)]).astype("f4")

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 0
