"""Weighted means with their errors, and the control of false discoveries."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from causal_jax.audit.summary import Estimate
from causal_jax.data.record import Dataset

Z = 1.96
FALSE_DISCOVERIES = 0.05
SMALLEST_CELL = 5


class Mean(NamedTuple):
    """A value, and how far each independent unit of the data moves it.

    `size` is the number of equally weighted examples that would be as informative.
    """

    value: float
    influence: np.ndarray
    size: float

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> "Mean":
        """Examples with the same `units`, such as one patient's, count as one in the error."""
        weights = weights / max(weights.sum(), 1e-300)
        value = float(weights @ values)
        moves = weights * (values - value)
        size = 1 / np.square(weights).sum() if weights.any() else 0.0
        return cls(value, moves if units is None else np.bincount(units, moves), size)

    def minus(self, other: "Mean") -> "Mean":
        size = min(self.size, other.size)
        return Mean(self.value - other.value, self.influence - other.influence, size)

    @property
    def error(self) -> float:
        """With no variation seen, it is still what one example could change."""
        return float(np.hypot(np.linalg.norm(self.influence), 1 / max(self.size, 1)))

    def p_above(self, level: float = 0.0) -> float:
        """The one-sided p-value of being no more than `level`."""
        return float(ndtr((level - self.value) / self.error))

    def difference(self) -> Estimate:
        return Estimate(self.value, self.value - Z * self.error, self.value + Z * self.error)

    def rate(self) -> Estimate:
        """Wilson's interval, which holds near 0 and 1."""
        p, variance = min(max(self.value, 0), 1), np.square(self.influence).sum()
        n = max(p * (1 - p) / variance if variance > 1e-20 else self.size, 1e-9)
        middle, reach = p + Z**2 / (2 * n), Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
        return Estimate(p, *(float(x / (1 + Z**2 / n)) for x in (middle - reach, middle + reach)))


def units_of(data: Dataset) -> np.ndarray | None:
    """The groups, numbered from 0."""
    return None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]


def class_weights(data: Dataset, rows: np.ndarray | bool = True) -> np.ndarray:
    """Weights that make the classes equal among `rows`, and are zero elsewhere."""
    chosen = np.broadcast_to(rows, len(data))
    return chosen / np.bincount(data.labels, chosen).clip(1)[data.labels]


def discoveries(p: np.ndarray) -> np.ndarray:
    """Which p-values pass Benjamini and Hochberg's procedure.

    >>> discoveries(np.array([0.001, 0.03, 0.5])).tolist()
    [True, True, False]
    """
    rising = np.sort(p)
    passed = rising[rising <= FALSE_DISCOVERIES * np.arange(1, len(p) + 1) / len(p)]
    return p <= (passed[-1] if len(passed) else -1)


def interaction(values: np.ndarray, data: Dataset) -> np.ndarray:
    """For each column, the p-value of its gaps between classes being the same in every domain.

    It is a Wald test on the cells' means, each with its own variance, so neither the classes'
    shares nor a shift of a whole domain can trigger it.
    """
    cells = np.argwhere(data.counts() >= SMALLEST_CELL)
    design = np.hstack([np.eye(cells[:, at].max(initial=0) + 1)[cells[:, at]] for at in (0, 1)])
    if not len(cells) or (freedom := len(cells) - np.linalg.matrix_rank(design)) == 0:
        return np.ones(values.shape[1])
    members = [values[(data.domains == d) & (data.labels == c)] for d, c in cells]
    sizes = np.array([len(rows) for rows in members])[:, None]
    means, spreads = (np.stack([f(rows, axis=0) for rows in members]) for f in (np.mean, np.var))
    # A cell that happens to be constant borrows a little of the overall variance.
    errors = np.sqrt((sizes * spreads + 2 * values.var(axis=0) + 1e-12) / sizes**2)
    statistics = []
    for mean, error in zip(means.T, errors.T, strict=True):
        scaled = design / error[:, None]
        fitted = scaled @ np.linalg.lstsq(scaled, mean / error)[0]
        statistics.append(np.square(mean / error - fitted).sum())
    return chdtrc(freedom, statistics)
