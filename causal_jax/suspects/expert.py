"""The small model that tells the class from suspects alone."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import log_softmax

from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.suspects.protocol import Suspect
from causal_jax.training import logistic

DECAY = 1e-3
"""It is not tuned. A model that was as good as it could be would pick up what leaks from the
object, and leave nothing for the classifier to learn."""

TAUGHT = 8000
"""The most examples that it learns from."""

Expert = Callable[[np.ndarray], np.ndarray]
"""From values `[n, d]` to log-probabilities `[n, classes]`, with the classes equally likely."""


def fit_expert(values: np.ndarray, data: Dataset, strata: np.ndarray | None = None) -> Expert:
    """The classes' shares in each of the `strata`, by default the domains, tell it nothing."""
    rows = stratified(data, TAUGHT, 0)
    x, strata = values[rows], (data.domains if strata is None else strata)[rows]
    mean, scale = x.mean(axis=0, dtype=float), np.sqrt(x.var(axis=0, dtype=float).sum()) + 1e-12
    weights = logistic.balancing_weights(data.labels[rows], strata)
    found = logistic.fit_small(
        (x - mean) / scale, data.labels[rows], len(data.classes), DECAY, weights
    )
    return lambda some: log_softmax(found((some - mean) / scale)[0], axis=1).astype(np.float32)


def offsets_for(suspects: Sequence[Suspect], train: Dataset) -> Callable[[Dataset], np.ndarray]:
    """What the suspects together say of any examples, to be added to the logits in training."""
    readers = [read for suspect in suspects if (read := suspect.removal().values)]
    if not readers:
        return lambda data: np.zeros((len(data), len(data.classes)), np.float32)
    own = [read(train) for read in readers]
    scales = [np.sqrt(values.var(axis=0).sum()) + 1e-12 for values in own]

    def together(each: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([values / scale for values, scale in zip(each, scales, strict=True)])

    expert = fit_expert(together(own), train)
    return lambda data: expert(together([read(data) for read in readers]))
