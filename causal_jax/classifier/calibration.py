"""The temperature that makes a model's probabilities as sure as it is right."""

import numpy as np
from scipy.special import log_softmax

from causal_jax.data.record import Dataset
from causal_jax.evidence.examples import Examples
from causal_jax.training.fitted import Fitted

TEMPERATURES = np.geomspace(0.05, 20, 241)


def temperature(fitted: Fitted, data: Dataset) -> float:
    """What to divide the logits by, for the least cross-entropy on held-out examples.

    One example's worth of doubt is added, so that a flawless sample does not ask for certainty.
    """
    n, classes, labels = len(data), len(data.classes), data.labels
    logs = np.log(Examples.answered_by(fitted.alone, data).probabilities.astype(float) + 1e-45)
    truth = (n * np.eye(classes)[labels] + 1 / classes) / (n + 1)

    def loss(index: int) -> float:
        return float(-(truth * log_softmax(logs / TEMPERATURES[index], axis=1)).sum())

    coarse = min(range(5, len(TEMPERATURES) - 5, 10), key=loss)
    return float(TEMPERATURES[min(range(coarse - 5, coarse + 6), key=loss)])
