"""The one rule that turns a model's scores into probabilities, and those into answers."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import softmax

ROUNDING = 1e-6
"""How far a probability in a table may be from the one that gave its row's answer."""


class Rule(NamedTuple):
    """A model's calibration and its thresholds.

    Attributes:
        temperature: what the logits are divided by.
        shift: what is then added to each class's logit, for a site's class shares.
        cutoffs: what each class's probability is divided by, before the largest gives the answer.

    >>> rule = Rule(cutoffs=(0.8, 0.2))  # It says yes from a probability of 0.2.
    >>> rule.answers(np.array([[0.9, 0.1], [0.7, 0.3]])).tolist()
    [0, 1]
    """

    temperature: float = 1.0
    shift: tuple[float, ...] | None = None
    cutoffs: tuple[float, ...] | None = None

    def calibrated(self, logits: Any) -> Any:
        """Logits `[n, classes]`, in NumPy or JAX, whose softmax is the probabilities."""
        scaled = logits / self.temperature
        return scaled + np.array([self.shift], np.float32) if self.shift else scaled

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(self.calibrated(logits), axis=1)

    def weighed(self, probabilities: np.ndarray) -> np.ndarray:
        """Scores that put the classes in the order in which the model would answer them."""
        return probabilities / np.array(self.cutoffs or 1)

    def answers(self, probabilities: np.ndarray) -> np.ndarray:
        """The number of the class that the model gives for each row."""
        return self.weighed(probabilities).argmax(axis=-1)

    @classmethod
    def behind(cls, probabilities: np.ndarray, answers: np.ndarray) -> Self | None:
        """The cut-offs that gave these answers, or None if no cut-offs could have.

        Each row limits the ratio of its answer's cut-off to every other class's. Limits of that
        kind are met by the shortest paths through a graph of the classes.

        >>> chances = np.array([[0.9, 0.1], [0.7, 0.3], [0.4, 0.6]])
        >>> Rule.behind(chances, np.array([0, 1, 1])).answers(chances).tolist()
        [0, 1, 1]
        >>> Rule.behind(chances, np.array([1, 0, 1])) is None
        True
        """
        from scipy.sparse import csgraph

        if (cls().answers(probabilities) == answers).all():
            return cls()
        classes, rows = probabilities.shape[1], np.arange(len(answers))
        for slack in (0.0, ROUNDING):
            own = np.log(probabilities[rows, answers, None] + slack + 1e-300)
            limits = np.full((classes, classes), 1e3)
            np.minimum.at(limits, answers, own - np.log(probabilities.clip(1e-300)))
            np.fill_diagonal(limits, np.inf)
            try:
                paths = csgraph.floyd_warshall(csgraph.csgraph_from_dense(limits, np.inf))
            except csgraph.NegativeCycleError:
                continue
            logs = (paths.mean(axis=1) - paths.mean(axis=0)) / 2
            return cls(cutoffs=tuple(softmax(logs).clip(1e-300).tolist()))
        return None
