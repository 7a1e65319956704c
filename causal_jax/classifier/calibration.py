"""The temperature that makes a model's probabilities as sure as it is right."""

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.evidence.examples import Examples
from causal_jax.training.fitted import Fitted

TEMPERATURES = np.geomspace(0.0025, 20, 361)


def temperature(fitted: Fitted, data: Dataset) -> float:
    """What to divide the logits by, for the least cross-entropy on held-out examples.

    One example's worth of doubt is added, so that a flawless sample does not ask for certainty.
    """
    votes = data.votes()
    votes *= votes.sum() / np.square(votes).sum()
    logs = np.log(Examples.answered_by(fitted.alone, data).probabilities.astype(float) + 1e-45)
    logs -= logs.max(axis=1, keepdims=True)
    own, n = logs[np.arange(len(data)), data.labels], votes.sum()
    wanted = votes @ (n * own + logs.mean(axis=1)) / (n + 1)

    def loss(index: int) -> float:
        total = np.exp(logs / TEMPERATURES[index]).sum(axis=1)
        return float(votes @ np.log(total) - wanted / TEMPERATURES[index])

    coarse = min(range(5, len(TEMPERATURES) - 5, 10), key=loss)
    return float(TEMPERATURES[min(range(coarse - 5, coarse + 6), key=loss)])
