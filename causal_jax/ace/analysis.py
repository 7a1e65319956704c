"""Whether the classes differ in their ACE scores: the paper's Fig. 7."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from causal_jax.errors import InputError


def anova(vectors: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A one-way ANOVA for each feature, of the hypothesis that all classes share its mean ACE.

    A feature has one effect on each output, and the paper does not say how they become one score.
    Here the score is their projection on the direction in which they vary most across examples.
    That direction is found without the labels, so the test keeps its level. A plain sum would let
    effects of opposite sign cancel, and the effect on the true class would bring the label in.

    Args:
        vectors: `[examples, features, classes]`, or ready scores as `[examples, features]`.
        labels: `[examples]`, integers or strings.

    Returns:
        F and p, each `[features]`. A feature whose score is constant has F = 0 and p = 1.

    >>> f, p = anova([[1.0], [2.0], [5.0], [6.0]], [0, 0, 1, 1])
    >>> f.round(2).tolist(), p.round(2).tolist()
    ([32.0], [0.03])
    """
    from scipy.stats import f_oneway

    values, labels = np.asarray(vectors, np.float64), np.asarray(labels)
    _check(values, labels)
    scores = _scores(values)
    varies = np.ptp(scores, axis=0) > 0
    f, p = np.zeros(len(varies)), np.ones(len(varies))
    by_class = [scores[labels == label][:, varies] for label in np.unique(labels)]
    if varies.any():
        with warnings.catch_warnings(action="ignore"):  # SciPy remarks on an infinite F.
            f[varies], p[varies] = f_oneway(*by_class)
    return f, p


def _scores(values: np.ndarray) -> np.ndarray:
    """Each feature's first principal component over the outputs, as `[examples, features]`."""
    values = values - values[0]  # Makes a constant feature exactly zero.
    values = values - values.mean(0)
    if values.ndim == 2:
        return values
    by_feature = values.transpose(1, 0, 2)
    directions = np.linalg.eigh(by_feature.mT @ by_feature)[1][:, :, -1]
    return np.einsum("nkc,kc->nk", values, directions)


def _check(values: np.ndarray, labels: np.ndarray) -> None:
    if values.ndim not in (2, 3) or labels.shape != values.shape[:1]:
        raise InputError(
            f"vectors has shape {values.shape} and labels {labels.shape}; pass "
            "[examples, features, classes] and [examples]"
        )
    if not np.isfinite(values).all():
        raise InputError("the vectors hold NaN or infinity; check whether training diverged")
    classes = len(np.unique(labels))
    if not 2 <= classes < len(labels):
        raise InputError(
            f"ANOVA needs two classes or more, and more examples than classes; got {classes} "
            f"in {len(labels)} examples"
        )
