"""Whether a link to the class differs between domains, and the control of false discoveries."""

import numpy as np
from scipy.special import chdtrc

from causal_jax.data.record import Dataset

FALSE_DISCOVERIES = 0.05
SMALLEST_CELL = 5


def discoveries(p: np.ndarray) -> np.ndarray:
    """Which p-values pass Benjamini and Hochberg's procedure.

    >>> discoveries(np.array([0.001, 0.03, 0.5])).tolist()
    [True, True, False]
    """
    rising = np.sort(p := np.atleast_1d(p))
    passed = rising[rising <= FALSE_DISCOVERIES * np.arange(1, len(p) + 1) / len(p)]
    return p <= passed.max(initial=-1)


def interaction(values: np.ndarray, data: Dataset) -> np.ndarray:
    """For each column, the p-value of its gaps between classes being the same in every domain.

    It is a Wald test on the cells' means, each with its own variance, so neither the classes'
    shares nor a shift of a whole domain can trigger it. A group counts once in a cell.
    """
    if data.groups is not None:
        values, data = _group_means(values, data)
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


def _group_means(values: np.ndarray, data: Dataset) -> tuple[np.ndarray, Dataset]:
    """One row for each group in each of its cells."""
    keys = np.column_stack([np.asarray(data.groups), data.domains, data.labels])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sums = np.zeros((len(first), values.shape[1]))
    np.add.at(sums, which.ravel(), values)
    return sums / np.bincount(which.ravel())[:, None], data.take(first)
