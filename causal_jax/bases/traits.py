"""Traits: ways in which the examples of every class differ among themselves.

A shortcut is something that any class can have, such as water behind a bird, so every class varies
along it. A subtype, such as gull against duck, makes one class vary alone. The harmonic mean of the
classes' covariances keeps the first kind of variation and drops the second. Independent component
analysis then turns its main directions into single traits.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

WIDEST, SIZES = 96, (8, 16)
"""The principal components that are searched, and the shared directions that each ICA is given."""
PRIOR = 20
"""A class's covariance is pulled towards that of all classes, as if by this many examples."""
SAME = 0.7
"""Two directions whose values correlate this much within the classes are one trait."""
COUNT, SHARPENED, SAMPLE = 12, 8, 2000
"""The traits that are kept, the candidates that are refined, and the examples to fit on."""


class Modes(NamedTuple):
    """Values as a mixture of two Gaussians, which all classes share in their own proportions.

    Attributes:
        upper: `[n]`, the probability that each example is at the upper mode.
        shares: `[classes]`, how much of each class is.
        middle, gap: the value between the modes, and their distance in standard deviations.
        gain: in log-likelihood an example over one Gaussian for each class, on the side of the
            classes where it is less. So it is positive only if both sides have both modes.
        surety: the same in standard errors.
    """

    upper: np.ndarray
    shares: np.ndarray
    middle: float
    gap: float
    gain: float
    surety: float

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, rounds: int = 40) -> Self:
        """Fitted by EM, with the classes weighted equally."""
        labels, values = np.unique(labels, return_inverse=True)[1], values.astype(float)
        sizes = np.bincount(labels)
        weights = 1 / sizes[labels] / len(sizes)
        upper = 1.0 * (values > np.mean(np.quantile(values, [0.05, 0.95])))
        weighted = weights * values
        mean, square, floor = weighted.sum(), weighted @ values, 1e-4 * values.var() + 1e-30
        for _ in range(rounds):
            shares, mass = (np.bincount(labels, upper) + 0.1) / (sizes + 0.2), weights @ upper
            high = (weighted @ upper + 1e-9 * mean) / (mass + 1e-9)
            low = (mean - weighted @ upper + 1e-9 * mean) / (1 - mass + 1e-9)
            variance = max(square - mass * high**2 - (1 - mass) * low**2, 0) + floor
            odds = (values - (low + high) / 2) * ((high - low) / variance) + logit(shares)[labels]
            upper = expit(odds)
        below = np.square(values - low)
        mixed = np.log1p(-shares)[labels] - below / (2 * variance) + np.logaddexp(0, odds)
        spread = np.square(values - (np.bincount(labels, values) / sizes)[labels])
        own = ((np.bincount(labels, spread) + variance) / (sizes + 1))[labels]
        gains = mixed + spread / (2 * own) + np.log(own / variance) / 2
        is_high = (shares > shares.mean())[labels]
        sides = [gains[side] for side in (is_high, ~is_high) if side.any()]
        surety = min(np.sign(side.sum()) * np.sqrt(2 * abs(side.sum())) for side in sides)
        gap = abs(high - low) / np.sqrt(variance)
        gain = min(side.mean() for side in sides)
        return cls(upper, shares, *map(float, ((low + high) / 2, gap, gain, surety)))


class Traits(NamedTuple):
    """`directions` `[features, traits]`, along which features are measured from their `mean`."""

    unit_length: bool
    mean: np.ndarray
    directions: np.ndarray

    @classmethod
    def fit(
        cls, z: np.ndarray, labels: np.ndarray, domains: np.ndarray, *, embedded: bool, seed: int
    ) -> Self:
        """They are numbered from the one that looks most like a shortcut."""
        found = cls(embedded, np.zeros(z.shape[1], np.float32), np.eye(0))
        z, labels = found.centred(z), np.unique(labels, return_inverse=True)[1]
        within = residuals(z, labels, domains)
        axes, rng = shared_axes(within, labels), np.random.default_rng(seed)
        weights = 1 / np.bincount(labels)[labels]
        drawn = within[rng.choice(len(z), 2 * len(z), p=weights / weights.sum())]
        candidates = [_independent(drawn, axes[:, :size], seed) for size in SIZES]
        means = np.stack([z[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        commonest = np.argsort(-np.bincount(labels))[: 1 if len(means) == 2 else SHARPENED]
        gaps = (means - means.mean(axis=0))[commonest].T
        candidates += [axes[:, :size] @ (axes[:, :size].T @ gaps) for size in (2, 4, *SIZES)]
        if not embedded:  # Given features may be measurements, each of which means something.
            telling = np.argsort(within.var(axis=0) / z.var(axis=0).clip(1e-30))[:COUNT]
            candidates.append(1.0 * (np.arange(z.shape[1])[:, None] == telling))
        directions = np.hstack(candidates).astype(np.float32)
        best = directions[:, _by_suspicion(z @ directions, labels)[:SHARPENED]]
        for size in SIZES:
            directions = np.hstack(
                [directions, _sharpened(best, z, labels, within, axes[:, :size])]
            )
        directions = directions[:, (spread := (drawn @ directions).std(axis=0)) > 0]
        directions /= spread[spread > 0]
        kept = _distinct(within @ directions, _by_suspicion(z @ directions, labels))[:COUNT]
        return cls(embedded, z.mean(axis=0), directions[:, kept])

    def centred(self, z: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(z, axis=1, keepdims=True).clip(1e-12) if self.unit_length else 1
        return z / lengths - self.mean

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """`[n, traits]`, in standard deviations within a class."""
        return self.centred(z) @ self.directions


def suspicion(modes: Modes) -> float:
    """High for two clear modes, in both of which every class is seen, though in other shares."""
    return float(np.ptp(modes.shares) * np.sqrt(max(modes.gain, 0))) + 1e-3 * modes.gain


def residuals(z: np.ndarray, labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """The features, less the mean of their class in their domain."""
    cells = np.unique(labels * (int(domains.max()) + 1) + domains, return_inverse=True)[1]
    sums = np.zeros((cells.max() + 1, z.shape[1]), np.float32)
    np.add.at(sums, cells, z)
    return z - (sums / np.bincount(cells)[:, None].astype(np.float32))[cells]


def shared_axes(within: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[features, axes]`, the directions in which every class varies, the most first."""
    from scipy.linalg import eigh

    sizes, width = np.bincount(labels), within.shape[1]
    pooled = (within / sizes[labels, None].astype(np.float32)).T @ within / (sizes > 0).sum()
    spread, basis = eigh(pooled, subset_by_index=(max(width - WIDEST, 0), width - 1))
    spread = spread.clip(1e-9 * spread[-1] + 1e-30).astype(float)
    whitened, precision = within @ basis / np.sqrt(spread), np.zeros((len(spread),) * 2)
    for own in (whitened[labels == label] for label in np.flatnonzero(sizes)):
        precision += (len(own) + PRIOR) * np.linalg.inv(own.T @ own + PRIOR * np.eye(len(spread)))
    shared = np.linalg.inv(precision) * np.sqrt(np.outer(spread, spread))
    return (basis @ np.linalg.eigh(shared)[1][:, ::-1]).astype(np.float32)


def _independent(within: np.ndarray, axes: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.decomposition import FastICA

    projected = (within @ axes).astype(float)
    if (rank := np.linalg.matrix_rank(projected, rtol=1e-4)) < 2:
        return axes[:, :rank]
    with warnings.catch_warnings(action="ignore"):  # Gaussian directions never settle.
        return axes @ FastICA(rank, random_state=seed, max_iter=60).fit(projected).components_.T


def _by_suspicion(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.argsort([-suspicion(Modes.of(column, labels)) for column in values.T])


def _sharpened(
    directions: np.ndarray, z: np.ndarray, labels: np.ndarray, within: np.ndarray, axes: np.ndarray
) -> np.ndarray:
    """Each direction, turned among the `axes` to where it best parts its own two modes."""
    root = 1 / np.sqrt(np.bincount(labels))[labels, None]
    regress, own = np.linalg.pinv(root * (within @ axes)), z @ axes
    values = z @ directions
    for _ in range(4):
        upper = np.column_stack([Modes.of(column, labels, 15).upper for column in values.T])
        turned = regress @ (root * residuals(upper, labels, 0 * labels))
        values = own @ turned
    return (axes @ turned).astype(np.float32)


def _distinct(values: np.ndarray, order: np.ndarray) -> list[int]:
    """Those of `order` that repeat no earlier one."""
    unit = values / np.linalg.norm(values, axis=0).clip(1e-12)
    alike, kept = abs(unit.T @ unit), list[int]()
    for candidate in order.tolist():
        kept += [candidate] * bool((alike[candidate, kept] < SAME).all())
    return kept
