"""The small model that tells the class from a suspect alone."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from causal_jax.data.record import Dataset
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
