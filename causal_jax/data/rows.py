"""Subsets of a large table of features that share its memory."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from causal_jax._internal import cells

RowFunction = Callable[[np.ndarray], np.ndarray]
"""From rows to as many rows, each of which depends on its own alone."""

LARGE = 2**25
"""The bytes from which a subset is not copied."""


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """The rows `index` of `whole`. They read like an array, which `np.asarray` makes of them.

    A `function` is applied to those that are read.
    """

    whole: np.ndarray
    index: np.ndarray
    function: RowFunction = np.asarray

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return len(self.index), *self.function(self.whole[:1]).shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> np.ndarray:
        if isinstance(key, tuple):
            return np.asarray(self)[key]
        return self.function(self.whole[self.index[key]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return cells.copy_into(np.empty(self.shape, dtype or self.dtype), self)

    def take(self, rows: np.ndarray) -> "Rows | np.ndarray":
        """A small subset is copied, as it may be read many times."""
        some = dataclasses.replace(self, index=self.index[rows])
        return some if math.prod(some.shape) * self.dtype.itemsize >= LARGE else np.asarray(some)


def shared(inputs: Any) -> Any:
    """The same inputs, whose subsets take no room if they are many features."""
    is_large = len(inputs.shape) == 2 and inputs.nbytes >= LARGE
    return Rows(inputs, np.arange(len(inputs))) if is_large else inputs


def mapped(inputs: Any, function: RowFunction) -> Any:
    """`function(inputs)`. `Rows` put it off until they are read."""
    if not isinstance(inputs, Rows):
        return function(inputs)
    return dataclasses.replace(inputs, function=lambda x: function(inputs.function(x)))


def taken(inputs: Any, rows: np.ndarray) -> Any:
    """Some rows of an array, or of anything that has its own way to `take` them."""
    return inputs[rows] if isinstance(inputs, np.ndarray) else inputs.take(rows)
