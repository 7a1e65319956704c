"""Logistic regression, solved to its optimum. Many models on the same inputs are solved as one.

The problems are small and come in every shape, so they run on the host and compile nothing.
"""

from typing import NamedTuple

import numpy as np

from causal_jax._internal import blas, cells
from causal_jax.data.record import Dataset
from causal_jax.training import lbfgs

SMALLEST_CELL = 0.05
"""A (domain, class) cell counts as at least this share of its class's largest."""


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
    shift = None if offsets is None else np.ascontiguousarray(offsets.mT, np.float32)
    # A block stays in the cache between the product for the logits and that for the slope.
    height = int(np.clip(max(cells.CACHED // features, 16 * models * classes), 1, 4096))
    blocks = [slice(start, start + height) for start in range(0, n, height)]
    # On inputs of small variance the bias would otherwise be far stiffer than the kernel.
    unit = float(np.sqrt(np.einsum("nf,nf->", x, x) / x.size)) or 1.0
    unit = min(1.0, 4 * unit)

    def unpacked(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = flat.reshape(models, classes, features + 1)
        return np.ascontiguousarray(both[..., :-1]), both[..., -1:] * unit

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        kernel, bias = unpacked(flat)
        value, to_kernel, to_bias = decay / 2 * float(np.vdot(kernel, kernel)), 0 * kernel, 0 * bias
        for rows in blocks:
            logits = (kernel.reshape(-1, features) @ x[rows].T).reshape(models, classes, -1)
            logits += bias if shift is None else bias + shift[..., rows]
            error, slope = _cross_entropy(logits, labels[rows], weights[..., rows])
            value += error
            to_kernel += (slope.reshape(models * classes, -1) @ x[rows]).reshape(kernel.shape)
            to_bias += slope.sum(axis=2, keepdims=True)
        if reads is not None:
            to_kernel *= reads[:, None]
        slopes = [to_kernel + decay * kernel, unit * to_bias]
        return value, np.concatenate(slopes, axis=2, dtype=np.float32).ravel()

    with blas.threads_for(x.shape, classes):
        found = lbfgs.minimum(loss, np.zeros(models * classes * (features + 1), np.float32), models)
    kernel, bias = unpacked(found)
    return Linear(kernel.mT, bias[..., 0])


def _cross_entropy(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted sum, and its slope, which takes the place of `logits` `[models, classes, n]`."""
    logits -= logits.max(axis=1, keepdims=True)
    own = labels * len(labels) + np.arange(len(labels))
    right = (flat := logits.reshape(len(logits), -1)).take(own, axis=1)[:, None]
    slope = np.exp(logits, out=logits)
    total = slope.sum(axis=1, keepdims=True)
    slope *= weights / total
    for model, share in zip(flat, np.broadcast_to(weights, right.shape), strict=True):
        model[own] -= share[0]
    return float((weights * (np.log(total) - right)).sum(dtype=float)), slope
