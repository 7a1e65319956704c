"""Necessity and sufficiency for one example: what its answer becomes when a segment is swapped.

The donor is the average example of the class that the model ranks second. A segment's term in the
scores is found by regression among examples of one class, so it works for any model that gives
scores, and a swap is an estimate.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from causal_jax._internal.cells import residuals
from causal_jax.rule import Rule

Values = Mapping[str, np.ndarray]
"""Of each segment, `[n, d]`."""


class Swapped(NamedTuple):
    """`[n]` for the `donor`, and otherwise `[n, segments]`.

    Attributes:
        donor: the class that the swaps take from.
        without, confidence: the answer once a segment is the donor's, and the probability that is
            then left for the first answer.
        alone: the answer once all else is the donor's.
    """

    donor: np.ndarray
    without: np.ndarray
    confidence: np.ndarray
    alone: np.ndarray


class Effects(NamedTuple):
    """`slopes` `[values, classes]`, and each class's mean `values` and `scores`."""

    slopes: np.ndarray
    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def fit(cls, values: Values, logits: np.ndarray, labels: np.ndarray) -> Self:
        logits = logits - logits.mean(axis=1, keepdims=True)
        within = residuals(logits, labels)
        slopes = [
            np.linalg.lstsq(residuals(own, labels), within, rcond=1e-3)[0]
            for own in values.values()
        ]
        shares = np.arange(logits.shape[1])[:, None] == labels
        shares = shares / shares.sum(axis=1, keepdims=True).clip(1)
        means = shares @ np.hstack(list(values.values())), shares @ logits
        return cls(*(array.astype(np.float32) for array in (np.vstack(slopes), *means)))

    def calibrated(self, temperature: float) -> Self:
        return self._replace(slopes=self.slopes / temperature, scores=self.scores / temperature)

    def swapped(self, values: Values, probabilities: np.ndarray, rule: Rule) -> Swapped:
        logits, rows = np.log(probabilities + 1e-30), np.arange(len(probabilities))
        answer, donor = np.argsort(-rule.weighed(probabilities), axis=1, kind="stable")[:, :2].T
        usual = self.scores + np.array(rule.shift or 0)
        start, found = 0, []
        for own in values.values():
            columns = slice(start, start := start + own.shape[1])
            term = (own - self.values[donor, columns]) @ self.slopes[columns]
            without, alone = softmax(logits - term, axis=1), softmax(usual[donor] + term, axis=1)
            found.append((rule.answers(without), without[rows, answer], rule.answers(alone)))
        return Swapped(donor, *map(np.column_stack, zip(*found, strict=True)))


def segment_values(
    maps: np.ndarray | None, background: np.ndarray | None, traits: np.ndarray | None
) -> Values:
    """From each patch's part `[n, rows, columns]`, those that are background, and the traits."""
    found = {}
    if maps is not None and background is not None:
        areas = np.stack([(maps == p).mean(axis=(1, 2)) for p in range(len(background))], axis=1)
        if background.any():
            own = areas[:, background]
            found["background"] = np.sqrt(own / own.sum(axis=1, keepdims=True).clip(1e-9))
        found |= {f"part:{at}": np.sqrt(area)[:, None] for at, area in enumerate(areas.T)}
    if traits is not None:
        found |= {f"trait:{at}": value[:, None] for at, value in enumerate(traits.T)}
    return found
