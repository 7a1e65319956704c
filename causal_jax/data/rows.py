"""Subsets of a large table of features that share its memory."""

import dataclasses
from typing import Any

import numpy as np

LARGE = 2**25
"""The bytes from which a subset is not copied."""


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """The rows `index` of `whole`. They read like an array, which `np.asarray` makes of them."""

    whole: np.ndarray
    index: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.index), *self.whole.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.asarray(self)[key] if isinstance(key, tuple) else self.whole[self.index[key]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.whole.take(self.index, axis=0), dtype)

    def take(self, rows: np.ndarray) -> "Rows | np.ndarray":
        """A small subset is copied, as it may be read many times."""
        some = Rows(self.whole, self.index[rows])
        return some if len(some) * self.whole[0].nbytes >= LARGE else np.asarray(some)


def shared(inputs: Any) -> Any:
    """The same inputs, whose subsets take no room if they are many features."""
    is_large = len(inputs.shape) == 2 and inputs.nbytes >= LARGE
    return Rows(inputs, np.arange(len(inputs))) if is_large else inputs
