"""The small model that tells the class from a suspect alone."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax

from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Suspect
from causal_jax.training import logistic


def fit_expert(
    values: np.ndarray, data: Dataset, weights: np.ndarray, decay: float
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from values to log-probabilities `[models, n, classes]`, a model a weighting."""
    mean = values.mean(axis=0, dtype=float).astype(np.float32)
    scale = np.sqrt(values.var(axis=0).sum()) + 1e-12
    found = logistic.fit(
        (values - mean) / scale, data.labels, len(data.classes), decay=decay, weights=weights
    )
    return lambda some: log_softmax(found((some - mean) / scale), axis=-1)


def joint_expert(
    suspects: Sequence[Suspect], train: Dataset, weights: np.ndarray
) -> Callable[[Dataset], np.ndarray]:
    """The same for several suspects together, as a function of any examples.

    A site adds nothing here: training with any offsets adds each site's class shares to them.
    """
    if not (suspects := [s.refitted(train) for s in suspects if not s.between_sources]):
        models = len(np.atleast_2d(weights))
        return lambda data: np.zeros((models, len(data), len(data.classes)), np.float32)
    scales = [np.sqrt(suspect.values(train).var(axis=0).sum()) + 1e-12 for suspect in suspects]

    def together(data: Dataset) -> np.ndarray:
        return np.hstack(
            [s.values(data) / scale for s, scale in zip(suspects, scales, strict=True)]
        )

    says = fit_expert(together(train), train, weights, max(s.decay for s in suspects))
    return lambda data: says(together(data)).astype(np.float32)
