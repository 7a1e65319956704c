"""Judging suspects together: which are faces of one cause, and which cover for each other."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax.evidence.cases import COST, Case
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.suspects.instability import FALSE_DISCOVERIES

SAME, RELATED = 0.4, 0.15
"""The `likeness` from which two cases are one cause, and from which one can be another's shadow."""
TIE = 0.08
"""Of a cause's faces, those that are this close to the strongest may give it its name."""
PLAIN = 1e-3
"""A case with a p-value under this keeps the cost that was simply observed."""

Causes = dict[Case, list[Case]]
"""The case that names each cause, and its other faces."""


def causes_of(found: Sequence[Case], first: Sequence[Case] = ()) -> Causes:
    """Those in `first` name their causes, whatever their strength."""
    groups = [[case] for case in first]
    blends = [case for case in found if case not in first and _is_a_blend(case, found)]
    rest = (case for case in found if case not in first)
    for case in sorted(rest, key=lambda case: (case in blends, -case.strength)):
        leader = face_of(case, [group[0] for group in groups])
        own = next((group for group in groups if group[0] is leader), None)
        own.append(case) if own else groups.append([case])
    causes = {}
    for strongest, *others in groups:
        pure = (case for case in others if case not in blends)
        close = [strongest, *(case for case in pure if case.strength >= strongest.strength - TIE)]
        name = strongest if strongest in first else min(close, key=lambda case: case.precedence)
        causes[name] = [case for case in (strongest, *others) if case is not name]
    return causes


def _is_a_blend(case: Case, found: Sequence[Case]) -> bool:
    """Whether it is only the sum of two unrelated cases that have as good a name."""
    near = [c for c in found if c is not case and case.likeness(c) >= SAME]
    near = [c for c in near if c.precedence <= case.precedence]
    return any(a.likeness(b) < RELATED for a, b in itertools.combinations(near, 2))


def face_of(case: Case, leaders: Sequence[Case]) -> Case | None:
    """The leader that says much the same, or whose shadow it is, as colour is of a lake."""
    if not leaders:
        return None
    nearest = max(leaders, key=case.likeness)
    if (likeness := case.likeness(nearest)) >= SAME:
        return nearest
    rest = case.cost_apart_from([nearest])
    has_its_own = rest.value >= COST and rest.p_above() <= FALSE_DISCOVERIES
    return nearest if likeness >= RELATED and not has_its_own else None


def uncovered(cases: Sequence[Case]) -> list[Case]:
    """The cases, each judged as if the other causes were right only half of the time.

    Where one shortcut misleads, a second that is nearly always right hides the harm.
    """
    linked = [c for c in cases if c.is_linked and c.link[1] <= FALSE_DISCOVERIES and c.stands]
    if len(causes := causes_of(linked)) < 2:
        return list(cases)
    evidence, judged = linked[0].evidence, {}
    agrees = ~np.column_stack([leader.conflicts for leader in causes])
    for own, (leader, faces) in enumerate(causes.items()):
        others = np.arange(len(causes)) != own
        for case in (case for case in (leader, *faces) if case.p > PLAIN):
            if evidence.has_scores:
                bare = dataclasses.replace(case, uncovered=_swapped(evidence, agrees, others))
            else:
                bare = dataclasses.replace(case, exposed=agrees[:, others].min(axis=1) == 0)
            judged[case] = max(case, bare, key=lambda each: each.cost.value)
    return [judged.get(case, case) for case in cases]


def _swapped(evidence: Evidence, agrees: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How often each example is right, with the `chosen` causes set for it and then against it.

    Each cause's term in the model's margin is found by regression.
    """
    labels, logits, agrees = evidence.data.labels, evidence.logits, 1.0 * agrees
    truth = np.arange(logits.shape[1]) == labels[:, None]
    margins = logits[truth] - np.where(truth, -np.inf, logits).max(axis=1)
    terms = np.linalg.lstsq(residuals(agrees, labels), margins)[0].clip(0) * chosen
    return np.mean([margins + (side - agrees) @ terms > 0 for side in (0, 1)], axis=0)
