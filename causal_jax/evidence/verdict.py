"""The one word that sums an audit up. `clear` is a claim, and needs evidence of its own."""

import math
from collections.abc import Iterator

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.evidence.cases import COST, Case
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.power import weakest_found
from causal_jax.evidence.summary import Summary

FEWEST = 300
"""With fewer examples, or groups of them, a rare kind of example is likely to be missing."""
FAINT = 4.0
"""A planted cue with this gap must be found, or a real one could well have been missed."""


def tested_power(findings: Findings, seed: int) -> float | None:
    """The `weakest_found`, if the verdict could depend on it."""
    context = findings.evidence.context
    is_needed = not findings.found and context.traits is not None and _units(context.data) >= FEWEST
    return weakest_found(context, seed) if is_needed else None


def with_verdict(summary: Summary, findings: Findings, weakest: float | None) -> Summary:
    """`summary` already lists the shortcuts, and the suspects that are open or cleared."""
    if findings.found:
        return summary.replace(verdict="shortcut")
    gaps = list(_gaps(findings, weakest))
    unsettled = gaps or summary.open or not all(map(_is_gone, findings.ignored))
    return summary.replace(
        verdict="unclear" if unsettled else "clear", gaps=gaps, weakest_found=weakest
    )


def more_examples(case: Case) -> int | None:
    """About how many more would clear or confirm a case, if its cost stayed as it is.

    None if its cost is already sure, so that only a person can say whether it is a true cause.
    """
    if not case.is_measured:
        return None
    cost = case.cost.difference()
    if cost.value >= COST and cost.low > 0:
        return None
    room = cost.value if cost.value >= COST else max(COST - cost.value, COST / 4)
    needed = len(case.evidence.data) * max(((cost.high - cost.low) / 2 / room) ** 2 - 1, 0.25)
    return _rounded(needed)


def _is_gone(case: Case) -> bool:
    """A removal can overshoot, and leave the model leaning the other way."""
    return case.is_cleared and case.cost.difference().high > -COST


def _gaps(findings: Findings, weakest: float | None) -> Iterator[str]:
    """What the audit could not look at, and what would mend that."""
    evidence, data = findings.evidence, findings.evidence.data
    # A suspect that splits the examples in half has about twice the error of the accuracy.
    reach = 2 * 1.96 * evidence.mean(evidence.examples.right).error
    if (factor := max(FEWEST / _units(data), (reach / COST) ** 2)) > 1:
        more = "from new patients or groups if you have those"
        if data.weights is not None:
            size = "--draws" if evidence.context.foreign else "--sample"
            more = f"and they are a sample, so raise {size}"
        yield (
            f"the {len(data):,} examples that were judged are too few to rule out a cost of 5 "
            f"points; it would take about {_rounded((factor - 1) * len(data)):,} more, {more}"
        )
    elif evidence.context.traits is not None and (weakest is None or weakest > FAINT):
        yield (
            f"a cue that nobody named could have been missed: one that was planted, with states "
            f"{FAINT:g} standard deviations apart, went unnoticed; give more examples, and put any "
            "cue that you suspect in a column"
        )
    if evidence.context.foreign and not evidence.has_scores and evidence.examples.right.all():
        yield "every answer is the true label, which shows nothing of what the model relies on"
    if evidence.context.traits is None:
        yield (
            "cues that nobody named were not looked for, as there were no features to look in; "
            "use a pretrained backbone, and images of more than 32 pixels a side"
        )


def _units(data: Dataset) -> int:
    return len(data) if data.groups is None else len(np.unique(data.groups))


def _rounded(number: float) -> int:
    """Up, to one or two figures."""
    step = 10 ** max(int(math.log10(max(number, 1) / 2)), 1)
    return step * math.ceil(number / step)
