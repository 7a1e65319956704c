"""Traits: ways in which the examples of every class differ among themselves.

A shortcut is something that any class can have, such as water behind a bird, so every class varies
along it. A subtype, such as gull against duck, makes one class vary alone. The harmonic mean of the
classes' covariances keeps the first kind of variation and drops the second. Independent component
analysis then turns its main directions into single traits.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np

from causal_jax._internal import cells
from causal_jax._internal.cells import residuals
from causal_jax.bases.modes import Modes

WIDEST, SIZES = 96, (8, 16)
"""The principal components that are searched, and the shared directions that each ICA is given."""
PRIOR = 20
"""A class's covariance is pulled towards that of all classes, as if by this many examples."""
SAME_TRAIT = 0.7
"""Two directions whose values correlate this much within the classes are one trait."""
COUNT, SHARPENED, SAMPLE = 12, 8, 2000
"""The traits that are kept, the candidates that are refined, and the examples to fit on."""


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
        drawn = rng.choice(len(z), 2 * len(z), p=weights / weights.sum())
        axes = axes[:, : SIZES[-1]]
        inside, whole = within @ axes, z @ axes
        candidates = [axes[:, :size] @ independent(inside[drawn, :size], seed) for size in SIZES]
        means = cells.means(z, labels)[0]
        commonest = np.argsort(-np.bincount(labels))[: 1 if len(means) == 2 else SHARPENED]
        gaps = (means - means.mean(axis=0))[commonest].T
        candidates += [axes[:, :size] @ (axes[:, :size].T @ gaps) for size in (2, 4, *SIZES)]
        if not embedded:  # Given features may be measurements, each of which means something.
            telling = np.argsort(cells.moments(within)[1] / cells.moments(z)[1].clip(1e-30))[:COUNT]
            candidates.append(1.0 * (np.arange(z.shape[1])[:, None] == telling))
        directions = np.hstack(candidates).astype(np.float32)
        keys = _ranking_key(values := z @ directions, labels)
        best = values[:, np.argsort(keys)[:SHARPENED]]
        turned = np.hstack(
            [axes[:, :n] @ _sharpened(best, whole[:, :n], inside[:, :n], labels) for n in SIZES]
        )
        keys = np.r_[keys, _ranking_key(z @ turned, labels)]
        directions = np.hstack([directions, turned])
        varies = (spread := (values := within @ directions)[drawn].std(axis=0)) > 0
        kept = _distinct(values[:, varies], np.argsort(keys[varies]))[:COUNT]
        directions = directions[:, varies] / spread[varies]
        return cls(embedded, z.mean(axis=0), directions[:, kept])

    def centred(self, z: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(z, axis=1, keepdims=True).clip(1e-12) if self.unit_length else 1
        return z / lengths - self.mean

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """`[n, traits]`, in standard deviations within a class."""

        def along(rows: slice) -> np.ndarray:
            x = z[rows]
            lengths = np.sqrt(np.vecdot(x, x))[:, None].clip(1e-12) if self.unit_length else 1
            return x @ self.directions / lengths

        return np.concatenate(list(cells.in_blocks(along, z))) - self.mean @ self.directions


def shared_axes(within: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[features, axes]`, the directions in which every class varies, the most first."""
    sizes = np.bincount(labels)
    weighed = within / np.sqrt(sizes[labels, None] * (sizes > 0).sum(), dtype=np.float32)
    spread, basis = cells.leading_eigenvectors(weighed.T @ weighed, WIDEST)
    spread = spread.clip(1e-9 * spread[-1] + 1e-30).astype(float)
    whitened, precision = within @ basis / np.sqrt(spread), np.zeros((len(spread),) * 2)
    for own in (whitened[labels == label] for label in np.flatnonzero(sizes)):
        precision += (len(own) + PRIOR) * np.linalg.inv(own.T @ own + PRIOR * np.eye(len(spread)))
    shared = np.linalg.inv(precision) * np.sqrt(np.outer(spread, spread))
    return (basis @ np.linalg.eigh(shared)[1][:, ::-1]).astype(np.float32)


def independent(values: np.ndarray, seed: int) -> np.ndarray:
    """`[columns, components]`, the mixtures of the columns that are most independent."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(values.T)))
    if (rank := int((variances > 1e-8 * variances.max()).sum())) < 2:
        return np.eye(len(variances), rank)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ica = FastICA(rank, max_iter=60, random_state=seed)  # Gaussian directions never settle.
        return ica.fit(values.astype(float)).components_.T


def _ranking_key(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, a key that sorts the most suspicious first."""
    return np.array([-modes.suspicion for modes in Modes.of_each(values, labels)])


def _sharpened(
    values: np.ndarray, whole: np.ndarray, inside: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """For each column of `values`, the mixture of some axes that best parts its own two modes.

    `whole` and `inside` are the features along those, and their residuals.
    """
    root = 1 / np.sqrt(np.bincount(labels))[labels, None]
    regress = np.linalg.pinv(root * inside)
    for _ in range(4):
        upper = np.column_stack([modes.upper for modes in Modes.of_each(values, labels, 15)])
        turned = regress @ (root * residuals(upper, labels))
        values = whole @ turned
    return turned.astype(np.float32)


def _distinct(values: np.ndarray, order: np.ndarray) -> list[int]:
    """Those of `order` that repeat no earlier one."""
    unit = values / np.linalg.norm(values, axis=0).clip(1e-12)
    alike, kept = abs(unit.T @ unit), list[int]()
    for candidate in order.tolist():
        kept += [candidate] * bool((alike[candidate, kept] < SAME_TRAIT).all())
    return kept
