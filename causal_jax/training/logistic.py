"""Logistic regression, solved to its optimum. Models on the same inputs share each pass over them.

The problems are small and come in every shape, so they run on the host and compile nothing.
"""

import functools
from typing import NamedTuple

import numpy as np

from causal_jax._internal import blas, cells
from causal_jax.data.record import Dataset
from causal_jax.training import lbfgs

SMALLEST_CELL = 0.05
"""A (domain, class) cell counts as at least this share of its class's largest."""
AT_ONCE = 256
"""The most logits an example, over all the models that share a pass. More only take memory."""


class Linear(NamedTuple):
    """Linear classifiers: `kernel` is `[models, features, classes]`, `bias` `[models, classes]`."""

    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Logits `[models, n, classes]`."""
        return np.moveaxis(np.tensordot(x, self.kernel, (1, 1)), 0, 1) + self.bias[:, None]


def balancing_weights(data: Dataset) -> np.ndarray:
    """Weights that sum to one, and make the classes equal, and the domains equal within each.

    Under them a domain says nothing of the class, however the classes' shares differ between
    domains. A tiny cell gets less than its turn, so that a handful of examples can't dominate.
    """
    counts = data.counts()
    each = 1 / np.maximum(counts, SMALLEST_CELL * counts.max(axis=0)).clip(1)
    each /= (each * counts).sum(axis=0).clip(1e-12)
    return (weights := each[data.domains, data.labels]) / weights.sum()


def fit(
    x: np.ndarray,
    labels: np.ndarray,
    classes: int,
    *,
    decay: float,
    weights: np.ndarray,
    offsets: np.ndarray | None = None,
    reads: np.ndarray | None = None,
) -> Linear:
    """Minimises the weighted mean cross-entropy plus `decay` / 2 × the squared kernel.

    Args:
        x: `[n, features]`.
        weights: `[n]`, or `[models, n]` for a model on each weighting, such as folds.
        offsets: `[n, classes]` or `[models, n, classes]`, added to the logits in training alone.
        reads: `[models, features]`, a mask of the columns that each model may use.

    >>> x, y = np.array([[-1.0], [1.0]]), np.array([0, 1])
    >>> fit(x, y, 2, decay=0.1, weights=np.ones(2))(x).argmax(axis=-1).tolist()
    [[0, 1]]
    """
    x, (n, features) = np.asarray(x, np.float32), x.shape
    weights = np.atleast_2d(weights)
    weights = (weights / weights.sum(axis=1, keepdims=True).clip(1e-30)).astype(np.float32)[:, None]
    models = len(weights if reads is None else reads)
    # Arrays are [models, classes, ...], so that every pass runs along a long, contiguous axis.
    shift = None if offsets is None else np.array(offsets.mT, np.float32, order="C", ndmin=3)
    # On inputs of small variance the bias would otherwise be far stiffer than the kernel.
    unit = float(np.sqrt(np.einsum("nf,nf->", x, x) / x.size)) or 1.0
    unit = min(1.0, 4 * unit)

    def unpacked(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = points.reshape(-1, classes, features + 1)
        return np.ascontiguousarray(both[..., :-1]), both[..., -1:] * unit

    def losses(some: np.ndarray, points: np.ndarray, which: np.ndarray) -> lbfgs.Sloped:
        def of(each: np.ndarray) -> np.ndarray:
            return each if len(each) in (1, len(which)) else each[some[which]]

        kernel, bias = unpacked(points)
        values = decay / 2 * np.square(kernel).sum(axis=(1, 2), dtype=float)
        to_kernel, to_bias = decay * kernel, 0 * bias
        shares, added = of(weights), None if shift is None else of(shift)
        for rows in _blocks(n, features, bias.size):
            logits = (kernel.reshape(-1, features) @ x[rows].T).reshape(len(bias), classes, -1)
            logits += bias if added is None else bias + added[..., rows]
            errors, slope = _cross_entropy(logits, labels[rows], shares[..., rows])
            values += errors
            to_kernel += (slope.reshape(bias.size, -1) @ x[rows]).reshape(kernel.shape)
            to_bias += slope.sum(axis=2, keepdims=True)
        if reads is not None:
            to_kernel *= of(reads)[:, None]
        slopes = np.concatenate([to_kernel, unit * to_bias], axis=2, dtype=np.float32)
        return values, slopes.reshape(points.shape)

    def solved(some: np.ndarray) -> np.ndarray:
        start = np.zeros((len(some), classes * (features + 1)), np.float32)
        return lbfgs.minima(functools.partial(losses, some), start)

    groups = np.array_split(np.arange(models), min(models, -(-models * classes // AT_ONCE)))
    with blas.threads_for(x.shape, classes):
        kernel, bias = unpacked(np.concatenate(list(map(solved, groups))))
    return Linear(kernel.mT, bias[..., 0])


def _blocks(n: int, features: int, outputs: int) -> list[slice]:
    """Rows that stay in the cache between the product for the logits and that for the slope."""
    height = min(max(cells.CACHED // (features + outputs), min(4 * outputs, 512)), 4096)
    return [slice(start, start + height) for start in range(0, n, height)]


def _cross_entropy(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> lbfgs.Sloped:
    """Each weighted sum, and its slope, which overwrites `logits` `[models, classes, n]`."""
    logits -= logits.max(axis=1, keepdims=True)
    own = labels * len(labels) + np.arange(len(labels))
    right = (flat := logits.reshape(len(logits), -1)).take(own, axis=1)[:, None]
    slope = np.exp(logits, out=logits)
    total = slope.sum(axis=1, keepdims=True)
    slope *= weights / total
    for model, share in zip(flat, np.broadcast_to(weights, right.shape), strict=True):
        model[own] -= share[0]
    return (weights * (np.log(total) - right)).sum(axis=(1, 2), dtype=float), slope
