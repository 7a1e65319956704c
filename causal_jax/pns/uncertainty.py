"""Bootstrap intervals for the ranking.

A replicate gives every unit of the data a random normal weight and moves the scores by the
weighted sum of `Scores.influence`: a multiplier bootstrap, which needs no classifier.

The worst of several noisy domains is biased if they are tied, and not if they are far apart. The
data can't tell which is so, and the plain bootstrap is wrong both ways. So each replicate is read
twice, from the observed worst domain alone and with the insignificant gaps between the domains
closed, and an interval covers both readings.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from causal_jax.errors import InputError, unknown
from causal_jax.pns.inputs import refuse_tracers
from causal_jax.pns.ranking import check_k, cross_domain, terms, top_k
from causal_jax.pns.scores import Scores

REPLICATES = 2000
TIED_WITHIN = 1.5  # standard errors of the gap


@dataclasses.dataclass(frozen=True, eq=False)
class Intervals:
    """The uncertainty of a ranking.

    Attributes:
        segments: their names.
        score, low, high: `[segments]`, the `cross_domain` score and its interval.
        level: the intended coverage.
        deviations: `[2, replicates, segments]`, bootstrap errors of the score, from the worst
            domain alone and with near-ties closed.
    """

    segments: tuple[str, ...]
    score: np.ndarray
    low: np.ndarray
    high: np.ndarray
    level: float
    deviations: np.ndarray = dataclasses.field(repr=False)

    def difference(self, a: Any, b: Any) -> tuple[float, float]:
        """The interval of `score[a] - score[b]`, for segments given by index or by name."""
        a, b = self._index(a), self._index(b)
        deviations = self.deviations[..., a] - self.deviations[..., b]
        low, high = _bounds(self.score[a] - self.score[b], deviations, self.level)
        return float(low), float(high)

    def top_frequency(self, k: Any) -> np.ndarray:
        """`[segments]`, the share of replicates in which each segment is among the best `k`."""
        check_k(k, len(self.segments))
        best = np.argsort(-(self.score + self.deviations[0]), axis=1, kind="stable")[:, :k]
        return np.bincount(best.ravel(), minlength=len(self.segments)) / len(best)

    def _index(self, segment: Any) -> int:
        if segment in self.segments:
            return self.segments.index(segment)
        if isinstance(segment, int | np.integer) and 0 <= segment < len(self.segments):
            return int(segment)
        raise unknown("segment", segment, self.segments)


def intervals(
    scores: Scores,
    *,
    ranking: str = "worst-case",
    agreement_weight: float = 0.0,
    level: float = 0.95,
    seed: int = 0,
) -> Intervals:
    """Intervals for `cross_domain` over fresh datasets, counting examples as rows and as donors."""
    if not 0 < level < 1:
        raise InputError(f"level={level} must lie between 0 and 1, such as 0.95")
    refuse_tracers(scores, "intervals", "call it on the scores that your function returns")
    scores = jax.device_get(scores)
    score = cross_domain(scores, ranking=ranking, agreement_weight=agreement_weight)
    shape = (REPLICATES, len(scores.influence.sf))
    weights = np.random.default_rng(seed).standard_normal(shape, np.float32)
    values = terms(scores, ranking, agreement_weight)
    influences = terms(scores.influence, ranking, agreement_weight)
    deviations = np.zeros((2, REPLICATES, len(score)))
    for value, influence in zip(values, influences, strict=True):
        deviations += _errors_of_minimum(value, np.tensordot(weights, influence, 1))
    least, most = (0.0, 1.0) if ranking == "joint" else (-2.0, 0.0)
    low, high = np.clip(_bounds(score, deviations, level), least - agreement_weight, most)
    return Intervals(scores.segments, score, low, high, level, deviations)


def settled(
    k: Any, *, ranking: str = "worst-case", agreement_weight: float = 0.0, level: float = 0.99
) -> Callable[[Scores], bool]:
    """A rule for `estimate(until=...)`: the best `k` each stay so in `level` of the replicates."""

    def is_settled(scores: Scores) -> bool:
        best = top_k(scores, k, ranking=ranking, agreement_weight=agreement_weight)
        spread = intervals(scores, ranking=ranking, agreement_weight=agreement_weight, level=level)
        return bool(spread.top_frequency(len(best))[best].min() >= level)

    return is_settled


def _errors_of_minimum(value: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Both readings of how `noise`, `[replicates, domains, segments]`, moves the worst domain."""
    gaps = value - value.min(axis=0)
    noise_of_worst = np.take_along_axis(noise, value.argmin(axis=0)[None, None], axis=1)
    closed = np.where(gaps < TIED_WITHIN * (noise - noise_of_worst).std(axis=0), 0, gaps)
    return np.stack([noise_of_worst[:, 0], (closed + noise).min(axis=1)])


def _bounds(estimate: Any, deviations: np.ndarray, level: float) -> tuple[Any, Any]:
    """The least interval that holds the estimate and both basic bootstrap intervals."""
    under, over = np.quantile(deviations, [(1 - level) / 2, (1 + level) / 2], axis=1)
    return estimate - np.maximum(over.max(axis=0), 0), estimate - np.minimum(under.min(axis=0), 0)
