"""The aligned basis: a closed-form Stage I for features from a frozen backbone.

With every (domain, class) cell weighted equally, let B be the scatter of the class means that the
sources share, W the scatter inside cells, and D the scatter of cell means around their class mean.
The shared directions solve `B v = μ (W + λ D + s I) v`: they separate the classes while varying
little inside a cell or between domains. B has rank classes − 1, so there are no more than that.
The other directions are ordered by `D + 0.01 W`, which puts the domain-specific ones first.

The eigenproblems are small and ill-conditioned, so they are solved on the host.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Integer
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from causal_jax._internal import cells, devices, meshes
from causal_jax.data.rows import Rows
from causal_jax.data.streaming import batch_size_for
from causal_jax.segments import Segments, resolve

FeatureRows = Float[np.ndarray | Rows, "n features"]

SHARED_SEGMENTS = 3

LANCZOS_FROM = 20
"""With this many features for each direction that is wanted, Lanczos iteration is quicker."""


class Basis(NamedTuple):
    """`z @ directions` is a representation with these named segments."""

    directions: np.ndarray
    segments: Segments


class Scatter(NamedTuple):
    """Second moments of labelled features from several domains, once they are standardised.

    Attributes:
        class_means: `[classes, features]`, the mean of each class's cell means, or else zero.
        present: `[classes]`, whether any source has the class.
        within, across: W and D, each `[features, features]`.
        mean, scale: `(z − mean) / scale` is centred, and has a mean variance of one.
    """

    class_means: np.ndarray
    present: np.ndarray
    within: np.ndarray
    across: np.ndarray
    mean: np.ndarray
    scale: float


def cell_weights(
    labels: Integer[np.ndarray, " n"], domains: Integer[np.ndarray, " n"]
) -> Float[np.ndarray, " n"]:
    """Weights that sum to one and give every (domain, class) cell the same total.

    >>> cell_weights(np.array([0, 0, 1]), np.array([0, 0, 0])).tolist()
    [0.25, 0.25, 0.5]
    """
    keys = domains.astype(np.int64) * (labels.max() + 1) + labels
    _, cell, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    return 1 / (sizes[cell] * len(sizes))


def scatter(
    z: FeatureRows,
    labels: Integer[np.ndarray, " n"],
    domains: Integer[np.ndarray, " n"],
    classes: int,
) -> Scatter:
    """The class means, W and D of `z`."""
    means, cell = cells.means(z, keys := domains.astype(np.int64) * classes + labels)
    label_of, present = np.unique(keys) % classes, np.bincount(labels, minlength=classes) > 0
    class_means = np.zeros((classes, z.shape[1]))
    class_means[present] = cells.means(means.astype(float), label_of)[0]
    within = _squares_about(z, means, cell, cell_weights(labels, domains))
    between, mean = (means - class_means[label_of]).astype(np.float32), means.mean(axis=0)
    variance = float(within.trace() + means.var(axis=0).sum()) / z.shape[1] or 1.0
    class_means = (class_means - mean) / variance**0.5 * present[:, None]
    across = between.T @ between / len(means)
    return Scatter(class_means, present, within / variance, across / variance, mean, variance**0.5)


@meshes.only(None)
def _squares_about(z: FeatureRows, means: np.ndarray, cell: np.ndarray, weights: np.ndarray) -> Any:
    """`Σ weight × gap gapᵀ` over the rows' gaps from their cell's mean, on all devices."""
    size, roots = batch_size_for(z.shape[1:]), np.sqrt(weights).astype(np.float32)[:, None]
    total = devices.replicate(np.zeros((z.shape[1],) * 2, np.float32))
    for rows in cells.blocks(z, size * z.shape[1]):
        gaps, own = devices.empty((size, z.shape[1])), slice(len(cell[rows]))
        np.multiply(z[rows] - means[cell[rows]], roots[rows], out=gaps[own])
        gaps[own.stop :] = 0
        total = _add_squares(jax.block_until_ready(total), devices.shard(gaps))
    return devices.to_host(total)


@jax.jit
def _add_squares(total: jax.Array, rows: jax.Array) -> jax.Array:
    return total + jnp.matmul(rows.T, rows, precision="highest")


def aligned_basis(
    moments: Scatter, *, segments: int = 8, domain_weight: float = 1.0, shrinkage: float = 1.0
) -> Basis:
    """Directions in `segments` groups: up to three of shared ones, then the domain-specific ones.

    Args:
        moments: the scatter of the features. The directions are for standardised ones.
        segments: how many groups to make, if there are enough features.
        domain_weight: λ.
        shrinkage: s.
    """
    features, means = len(moments.within), moments.class_means[moments.present]
    # In whitened coordinates the metric is the identity, and the eigenproblems are plain ones.
    root = _cholesky(moments.within + domain_weight * moments.across, shrinkage)
    gaps = linalg.solve_triangular(root, (means - means.mean(0)).T.astype(root.dtype), lower=True)
    shared = linalg.svd(gaps, False)[0][:, : len(means) - 1]
    rank = shared.shape[1]

    # Dealing the shared directions out in turn gives their segments a like share of the signal.
    leading = max(1, min(SHARED_SEGMENTS, rank, segments - 1))
    groups = [tuple(range(start, rank, leading)) for start in range(leading)]
    size = len(groups[0])
    extra = min((segments - leading) * size, features - rank)
    groups += [
        tuple(range(i, min(i + size, rank + extra))) for i in range(rank, rank + extra, size)
    ]
    kinds = ["shared"] * leading + ["domain-specific"] * (len(groups) - leading)
    named = resolve({f"{kinds[i]} {i}": group for i, group in enumerate(groups)}, rank + extra)
    if extra == 0:
        return Basis(_in_features(root, shared), named)
    rest = _most_varying(moments.across + 0.01 * moments.within, root, shared, extra)
    return Basis(_in_features(root, np.hstack([shared, rest])), named)


def _most_varying(
    scatter: np.ndarray, root: np.ndarray, shared: np.ndarray, count: int
) -> np.ndarray:
    """The leading eigenvectors of the whitened `scatter`, at right angles to the `shared` ones."""
    size, solve = len(root), linalg.get_lapack_funcs("trtrs", [root])

    def times(vectors: np.ndarray) -> np.ndarray:
        """The shared directions get the eigenvalue zero, and all others some more."""
        vectors = vectors - shared @ (shared.T @ vectors)
        moved = solve(root, scatter @ solve(root, vectors, 1, 1)[0], 1)[0]
        return moved - shared @ (shared.T @ moved) + 0.01 * vectors

    if size < LANCZOS_FROM * count:
        return cells.leading_eigenvectors(times(np.eye(size, dtype=root.dtype)), count)[1][:, ::-1]
    operator = LinearOperator((size, size), times, dtype=root.dtype)
    return eigsh(operator, count, which="LA", tol=1e-4, rng=0)[1][:, ::-1]


def discriminant(moments: Scatter, *, shrinkage: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Shrinkage LDA with equal class priors, as the kernel and bias of a linear head.

    Its covariance is that of a class over all sources, `W + D`, plus `shrinkage` × I.
    """
    root = _cholesky(moments.within + moments.across, shrinkage)
    kernel = linalg.cho_solve((root, True), moments.class_means.T.astype(root.dtype))
    bias = -0.5 * np.einsum("cf,fc->c", moments.class_means, kernel)
    return kernel, np.where(moments.present, bias, -1e9)


def _cholesky(metric: np.ndarray, shrinkage: float) -> np.ndarray:
    """The lower factor of `metric + shrinkage × I`, in float32 if that is well conditioned."""
    shrinkage = max(shrinkage, 1e-7 * metric.trace(), 1e-30)  # Rounding may leave it singular.
    metric = metric.astype("f4" if metric.trace() < 1e5 * shrinkage else "f8")
    metric[np.diag_indices_from(metric)] += shrinkage
    return linalg.cholesky(metric.T, lower=True, overwrite_a=True)


def _in_features(root: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """Undoes the whitening of directions, and fixes their signs, which a solver leaves open."""
    directions = linalg.solve_triangular(root, whitened.astype(root.dtype), "T", lower=True)
    largest = np.abs(directions).argmax(axis=0)
    return directions * np.sign(directions[largest, np.arange(directions.shape[1])])
