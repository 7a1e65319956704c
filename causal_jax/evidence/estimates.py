"""Weighted means, with their errors and intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtr, stdtrit

from causal_jax.evidence.records import Estimate

Z = 1.96


class Mean(NamedTuple):
    """A value, and how far each independent unit of the data moves it.

    Attributes:
        size: the number of equally weighted units that would be as informative.
        shares: each unit's weight, if the units are groups.
    """

    value: float
    influence: np.ndarray
    size: float
    shares: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, units: np.ndarray | None) -> "Mean":
        """Examples with the same `units`, such as one patient's, count as one in the error."""
        weights = weights / max(weights.sum(), 1e-300)
        value = float(weights @ values)
        moves, shares = weights * (values - value), weights
        if units is not None:
            moves, shares = np.bincount(units, moves), np.bincount(units, weights)
            # A heavy group pulls the mean towards itself, and so hides how far from it it lies.
            moves = moves / np.sqrt((1 - shares).clip(1e-9))
        size = 1 / np.square(shares).sum() if weights.any() else 0.0
        return cls(value, moves, size, None if units is None else shares)

    def minus(self, other: "Mean") -> "Mean":
        fewer = min(self, other, key=lambda mean: mean.size)
        return fewer._replace(
            value=self.value - other.value, influence=self.influence - other.influence
        )

    def times(self, other: "Mean") -> "Mean":
        moves = self.influence * other.value + other.influence * self.value
        return self.minus(other)._replace(value=self.value * other.value, influence=moves)

    @property
    def error(self) -> float:
        """With no variation seen, it is still about what one unit could change."""
        return float(np.hypot(np.linalg.norm(self.influence), self.least_error))

    @property
    def least_error(self) -> float:
        return (1 if self.shares is None else 0.5) / max(self.size, 1)

    @property
    def _freedom(self) -> float:
        return np.inf if self.shares is None else max(self.size - 1, 1)

    def p_above(self, level: float = 0.0) -> float:
        """The one-sided p-value of being no more than `level`."""
        return float(stdtr(self._freedom, (level - self.value) / self.error))

    def difference(self) -> Estimate:
        reach = float(stdtrit(self._freedom, 0.975)) * self.error
        return Estimate(self.value, max(self.value - reach, -1), min(self.value + reach, 1))

    def rate(self) -> Estimate:
        """For values from 0 to 1. Over single examples it is Wilson's interval."""
        p, variance = min(max(self.value, 0), 1), np.square(self.influence).sum()
        if self.shares is not None and self.size:
            return Estimate(p, min(p, self._bound(0, 0.025)), max(p, self._bound(1, 0.975)))
        n = max(p * (1 - p) / variance if variance > 1e-20 else self.size, 1e-9)
        middle, reach = p + Z**2 / (2 * n), Z * np.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2))
        return Estimate(p, *(float(x / (1 + Z**2 / n)) for x in (middle - reach, middle + reach)))

    def _bound(self, extreme: int, level: float) -> float:
        """A quantile of the mean, had there been one more group that is all wrong or all right.

        A few patients who agree say little of the next. This is Gaffke's bound ("Three Test
        Statistics for a Nonparametric One-Sided Hypothesis on the Mean of a Nonnegative Variable")
        as a beta distribution. For equal groups of 0s or 1s it is Clopper and Pearson's.
        """
        assert self.shares is not None
        n = self.size
        mean = (n * self.value + extreme) / (n + 1)
        if not 1e-12 < mean < 1 - 1e-12:
            return float(extreme)
        gaps = self.influence * np.sqrt((1 - self.shares).clip(1e-9))
        gaps = np.append(gaps + self.shares * (self.value - mean), (extreme - mean) / n)
        variance = np.square(gaps).sum() * n**2 / (n + 1) / (n + 2)
        count = max(mean * (1 - mean) / variance - 1, 1e-3)
        return float(betaincinv(count * mean, count * (1 - mean), level))


def clearest_gap(means: Sequence[Mean]) -> Mean:
    """Of all the differences between two of them, that of the most standard errors."""
    values, least = np.transpose([(mean.value, mean.least_error) for mean in means])
    moves = np.stack([mean.influence for mean in means])
    own = np.diag(shared := moves @ moves.T)
    variances = own[:, None] + own - 2 * shared + np.maximum.outer(least, least) ** 2
    ratios = np.subtract.outer(values, values) / np.sqrt(variances)
    np.fill_diagonal(ratios, -np.inf)
    higher, lower = divmod(int(ratios.argmax()), len(means))
    return means[higher].minus(means[lower])
