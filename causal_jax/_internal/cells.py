"""Means of rows by the cell that each is in, such as its class in its domain, in little memory."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike

BLOCK, CACHED = 2**21, 2**17
"""The values that are few enough to make copies of, and those that stay in a core's cache."""


def blocks(values: Any, size: int = BLOCK) -> list[slice]:
    """Runs of rows with about that many values."""
    height = max(1, size // values.shape[1])
    return [slice(start, start + height) for start in range(0, len(values), height)]


def moments(values: Any, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each column, in one pass. Any `weights` sum to one."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    first, sums, squares = np.array(values[:1][0], float), 0.0, 0.0
    for rows in blocks(values, CACHED // 2):
        x = values[rows] - first  # A column's distance from zero then costs no precision.
        sums += weights[rows] @ x
        squares += weights[rows] @ np.square(x, out=x)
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
    return np.concatenate([values[rows] @ matrix for rows in blocks(values)])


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
    return np.asarray(sum(mixing[:, rows] @ values[rows] for rows in blocks(values))), place


def residuals(values: np.ndarray, labels: np.ndarray, domains: np.ndarray | int = 0) -> np.ndarray:
    """The values, less the mean of their class in their domain."""
    usual, place = means(values, labels.astype(np.int64) * (np.max(domains) + 1) + domains)
    return np.subtract(values, own := usual[place], out=own)


def _floats(values: Any) -> np.dtype:
    return np.result_type(values.dtype, "f4")
