"""From scores in each domain to one ranking of the segments.

NumPy scores give NumPy results and JAX's give JAX's, so all of it runs under `jit`.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from causal_jax._internal import meshes
from causal_jax.errors import InputError, unknown
from causal_jax.pns.scores import Rates, Scores

RANKINGS = ("worst-case", "joint")
FLOOR = 0.1


def terms(rates: Rates | Scores, ranking: str, agreement_weight: Any) -> list[Any]:
    """The linear terms of a ranking. It adds up their worst domains, less `agreement_weight`."""
    if ranking not in RANKINGS:
        raise unknown("ranking", ranking, RANKINGS)
    is_traced = isinstance(agreement_weight, jax.core.Tracer)
    if not (is_traced or 0 <= agreement_weight < np.inf):
        raise InputError(f"agreement_weight={agreement_weight} must be zero or positive")
    main = [rates.pns] if ranking == "joint" else [-rates.sf, -rates.nc]
    return [*main, agreement_weight * rates.agreement] if is_traced or agreement_weight else main


def cross_domain(
    scores: Scores | Rates, *, ranking: str = "worst-case", agreement_weight: Any = 0.0
) -> Any:
    """One score for each segment, `[segments]`, from `[domains, segments]`. Higher is better.

    "worst-case" is eq. 31, `-max SF - max NC - λ max (1 - agreement)`, each maximum over the
    domains, where λ is `agreement_weight`. "joint" puts `min PNS` in place of the first two terms.
    """
    if np.ndim(scores.pns) != 2:
        raise InputError(
            f"the scores have shape {np.shape(scores.pns)}; average those of the examples in each "
            "domain, to [domains, segments]"
        )
    worst = [term.min(axis=0) for term in terms(scores, ranking, agreement_weight)]
    return meshes.gathered(sum(worst) - agreement_weight)


def auto_k(
    scores: Scores | Rates, *, ranking: str = "worst-case", agreement_weight: Any = 0.0
) -> Any:
    """The number of segments above the largest relative gap in the sorted scores.

    Useful segments differ widely and useless ones hardly at all, so a gap is a ratio of heights
    above a floor, which lies a tenth of the scores' range below the lowest. If all scores are
    equal it keeps every segment. Under `jit` the number is an array.
    """
    score = cross_domain(scores, ranking=ranking, agreement_weight=agreement_weight)
    rising = (xp := score.__array_namespace__()).sort(score)
    heights = xp.log(rising - rising[0] + FLOOR * xp.ptp(rising) + 1e-6)
    k = len(rising) - xp.diff(heights, prepend=heights[0]).round(6).argmax()
    return k if isinstance(k, jax.core.Tracer) else int(k)


def top_k(
    scores: Scores | Rates, k: Any, *, ranking: str = "worst-case", agreement_weight: Any = 0.0
) -> Any:
    """The indices of the `k` best segments, best first (eq. 32). Ties go to the lower index.

    `k` is a number, or "auto" for `auto_k`. Under `jit` it must be a static number.
    """
    score = cross_domain(scores, ranking=ranking, agreement_weight=agreement_weight)
    if isinstance(k, str) and k == "auto":
        k = auto_k(scores, ranking=ranking, agreement_weight=agreement_weight)
    if isinstance(k, jax.core.Tracer):
        raise InputError(
            "under jit, k fixes the shape of the result, so it must be a static number; for "
            '"auto", ask for every segment, and use the first pns.auto_k(scores)'
        )
    check_k(k, len(score))
    return score.__array_namespace__().argsort(-score, stable=True)[:k]


def check_k(k: Any, segments: int) -> None:
    """Refuses a K* that is not a whole number from 1 to K."""
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= segments:
        raise InputError(
            f"can't keep k={k!r} of {segments} segments; use a whole number from 1 to {segments}"
        )


class Pairwise(NamedTuple):
    """How often a segment from another domain changes the prediction.

    Attributes:
        by_pair: `[domains, donor domains, segments]`, eq. 34.
        mean: `[segments]`, over the pairs of different domains, eq. 35.
    """

    by_pair: Any
    mean: Any


def pairwise(scores: Scores) -> Pairwise:
    """The shift proxy of eq. 34 and 35, with examples from domain i and donors from domain j."""
    differ = np.array([[i != j for j in scores.donor_domains] for i in scores.domains])
    if not differ.any():
        raise InputError("the pairwise proxy compares domains; score at least two domains")
    mean = (scores.disagreement * differ[..., None]).sum(axis=(0, 1)) / differ.sum()
    return Pairwise(scores.disagreement, mean)
