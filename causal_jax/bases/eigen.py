"""The few leading eigenvectors of a wide symmetric matrix, without the work for all the rest."""

from collections.abc import Callable

import numpy as np

Product = Callable[[np.ndarray], np.ndarray]
Correction = Callable[[np.ndarray, np.ndarray], np.ndarray]

SPARE = 6
"""The vectors that are refined beyond those wanted. They hasten the last of the wanted."""
TOLERANCE = 1e-3
"""Of each eigenvalue, for the length of its residual."""


def leading(
    times: Product, width: int, count: int, dtype: np.dtype, hastened: Correction | None = None
) -> np.ndarray:
    """`[width, count]`, the largest first, for the matrix that `times` multiplies columns by.

    This is Davidson's method, which adds the residuals to a basis until they are small. If they are
    slow to shrink, the whole matrix is solved.

    Args:
        hastened: from the residuals and their eigenvalues, better vectors to add.

    >>> spectrum = 1 / np.arange(1.0, 301)[:, None]
    >>> abs(leading(lambda x: spectrum * x, 300, 2, spectrum.dtype)).argmax(axis=0).tolist()
    [0, 1]
    """
    from scipy import linalg

    basis = images = np.zeros((width, 0), dtype)
    block = np.random.default_rng(0).standard_normal((width, count + SPARE), dtype)
    while 6 * (basis.shape[1] + block.shape[1]) <= width:
        for _ in range(2):  # Once leaves rounding errors that are as large as a small residual.
            block = linalg.qr(block - basis @ (basis.T @ block), mode="economic")[0]
        basis, images = np.hstack([basis, block]), np.hstack([images, times(block)])
        values, mixes = np.linalg.eigh(basis.T @ images)
        values, mixes = values[::-1][: count + SPARE], mixes[:, ::-1][:, : count + SPARE].copy()
        block = images @ mixes - (vectors := basis @ mixes) * values
        if (np.linalg.norm(block, axis=0) < TOLERANCE * values)[:count].all():
            return vectors[:, :count]
        block = hastened(block, values) if hastened else block
    whole = times(np.eye(width, dtype=dtype))
    return linalg.eigh(whole, subset_by_index=(width - count, width - 1))[1][:, ::-1]
