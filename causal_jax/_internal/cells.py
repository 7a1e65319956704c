"""Means of rows by the cell that each is in, such as its class in its domain, in little memory."""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike

Result = TypeVar("Result")

BLOCK = 2**18
"""The values that are worked on at once. They stay in a core's cache."""
THREADS = min(os.cpu_count() or 1, 8)
"""More would only wait for the memory."""


def blocks(values: Any, size: int) -> list[slice]:
    """Runs of rows with about that many values."""
    height = max(1, size // values.shape[1])
    return [slice(start, start + height) for start in range(0, len(values), height)]


def in_blocks(function: Callable[[slice], Result], values: Any) -> Iterator[Result]:
    """`function` of each block's rows, in order, on several cores if there are many."""
    each = blocks(values, BLOCK)
    with ThreadPoolExecutor(THREADS, "rows") as pool:
        yield from (pool.map if len(each) > THREADS else map)(function, each)


def copy_into(out: np.ndarray, values: Any) -> np.ndarray:
    """`out[:] = values`, where those may be made as they are read."""
    list(in_blocks(lambda rows: np.copyto(out[rows], values[rows], "unsafe"), values))
    return out


def moments(values: Any, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each column, in one pass. Any `weights` sum to one."""
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights
    first = np.array(values[:1][0], float)

    def both(rows: slice) -> np.ndarray:
        x = values[rows] - first  # A column's distance from zero then costs no precision.
        return np.stack([shares[rows] @ x, shares[rows] @ np.square(x, out=x)])

    sums, squares = functools.reduce(np.add, in_blocks(both, values))
    return first + sums, np.maximum(squares - np.square(sums), 0)


def leading_eigenvectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues of a symmetric matrix, rising, and their columns."""
    return scipy.linalg.eigh(matrix, subset_by_index=(max(len(matrix) - count, 0), len(matrix) - 1))


def at_unit_length(values: Any) -> np.ndarray:
    """One copy of the rows, each of length one."""
    x = np.array(values, _floats(values))
    x /= np.sqrt(np.vecdot(x, x) + 1e-24)[..., None]
    return x


def scaled(values: Any, unit_length: bool, mean: ArrayLike, scale: ArrayLike) -> np.ndarray:
    """One copy of the rows, brought to `unit_length` if asked, and then centred and divided."""
    x = at_unit_length(values) if unit_length else np.array(values, _floats(values))
    x -= np.asarray(mean, x.dtype)
    x /= np.asarray(scale, x.dtype)
    return x


def product(values: Any, matrix: np.ndarray) -> np.ndarray:
    """`values @ matrix`."""
    return np.concatenate(list(in_blocks(lambda rows: values[rows] @ matrix, values)))


def means(values: Any, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[cells, width]` for the cells that occur, in rising order, and each row's place in that.

    >>> means(np.array([[1.0], [5.0], [3.0]]), np.array([7, 2, 7]))[0].tolist()
    [[5.0], [2.0]]
    """
    _, place, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    shares = (1 / sizes).astype(_floats(values))[place]
    mixing = scipy.sparse.csc_array((shares, place, np.arange(len(place) + 1)))
    if isinstance(values, np.ndarray):
        return mixing @ values, place
    each = (mixing[:, rows] @ values[rows] for rows in blocks(values, 8 * BLOCK))
    return functools.reduce(np.add, each), place


def residuals(values: np.ndarray, labels: np.ndarray, domains: np.ndarray | int = 0) -> np.ndarray:
    """The values, less the mean of their class in their domain."""
    usual, place = means(values, labels.astype(np.int64) * (np.max(domains) + 1) + domains)
    return np.subtract(values, own := usual[place], out=own)


def _floats(values: Any) -> np.dtype:
    return np.result_type(values.dtype, "f4")
