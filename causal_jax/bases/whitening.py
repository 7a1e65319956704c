"""Coordinates that turn a generalised eigenproblem into a plain one."""

from typing import NamedTuple, Self

import numpy as np

MAX_FLOAT32_CONDITION = 1e5
"""A metric whose trace is within this many times its shrinkage is factored in float32."""


class Whitening(NamedTuple):
    """The coordinates `Lᵀ v`, in which the metric `L Lᵀ` is the usual one."""

    lower: np.ndarray

    @classmethod
    def of(cls, metric: np.ndarray, shrinkage: float) -> Self:
        """For `metric + shrinkage × I`."""
        from scipy import linalg

        shrinkage = max(shrinkage, 1e-7 * metric.trace(), 1e-30)  # Rounding may leave none.
        metric = metric.astype("f4" if metric.trace() < MAX_FLOAT32_CONDITION * shrinkage else "f8")
        metric[np.diag_indices_from(metric)] += shrinkage
        return cls(linalg.cholesky(metric.T, lower=True, overwrite_a=True))

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Features as columns, in these coordinates."""
        return self._solved(vectors, "N")

    def to_features(self, directions: np.ndarray) -> np.ndarray:
        """Directions in these coordinates, as directions in the features."""
        return self._solved(directions, "T")

    def separating(self, means: np.ndarray) -> np.ndarray:
        """The solutions of `meansᵀ means v = μ metric v` with μ > 0, the largest first."""
        return np.linalg.svd(self.whiten(means.T), full_matrices=False)[0][:, : len(means) - 1]

    def _solved(self, columns: np.ndarray, trans: str) -> np.ndarray:
        from scipy.linalg import solve_triangular

        columns = columns.astype(self.lower.dtype)
        return solve_triangular(self.lower, columns, trans, lower=True, check_finite=False)
