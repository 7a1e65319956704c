"""Lining up the suspects of some evidence, and settling each one."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from causal_jax.evidence.answer_case import AnswerCase
from causal_jax.evidence.cases import Case
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.summary import Swaps
from causal_jax.suspects import registry
from causal_jax.suspects.instability import discoveries
from causal_jax.suspects.protocol import Suspect

FEWEST_EXAMPLES = 20
TIE = 0.03
"""Suspects whose accuracies are this close, and that mislead on the same examples, are twins."""


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """Every case that was examined, and those `found`, `asked` for, and to be `removed`.

    Attributes:
        twins: for a found case that the data can't tell from another, that other.
        names: the words that a model matched to a case, or to the number of a part.
        swaps, pictures: what came of exchanging a suspect between images, if that was done.
    """

    evidence: Evidence
    cases: Sequence[Case]
    found: Sequence[Case]
    asked: Sequence[Case]
    removed: Sequence[Case]
    twins: Mapping[Case, Case]
    names: Mapping[Case | int, str] = dataclasses.field(default_factory=dict)
    swaps: Swaps | None = None
    pictures: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def listed(self) -> list[Case]:
        """The shortcuts of the summary: those removed, and then the strongest."""
        return [*self.removed, *(case for case in self.found if case not in self.removed)]

    @property
    def examples(self) -> Examples:
        """Those that were judged, with each suspect's values and where it conflicts."""
        more: dict[str, np.ndarray] = {}
        for case in (case for case in self.cases if case.evidence is self.evidence):
            values = case.suspect.values(self.evidence.data).astype(np.float32)
            name = case.suspect.name
            more |= {f"values:{name}": values, f"conflicts:{name}": case.conflicts}
        return dataclasses.replace(self.evidence.examples, more=more)


def examine(
    evidence: Evidence,
    *,
    asked: Sequence[Suspect] = (),
    also: Sequence[Suspect] = (),
    removes: bool = False,
) -> Findings:
    """Examines the usual suspects, those in `also`, and those that the user `asked` to ignore.

    With `removes`, a shortcut that passes the three tests is marked for removal too.
    """
    judged = AnswerCase if evidence.context.foreign else Case
    named = [judged(suspect, evidence) for suspect in asked]
    enough = len(evidence.data) >= FEWEST_EXAMPLES
    usual = [*registry.usual(evidence.context), *also] if enough else []
    taken, hidden = {own.name for own in asked}, {part for own in asked for part in own.hides}
    fresh = (s for s in usual if s.name not in taken and not (s.parts and hidden >= {*s.parts}))
    cases = [*named, *(judged(suspect, evidence) for suspect in fresh)]
    passed = discoveries(np.array([case.p for case in cases]))
    found = [case for case, is_found in zip(cases, passed, strict=True) if is_found]
    others = [case for case in found if case not in named and case.stands]

    safe = [c for c in others if removes and not c.suspect.may_be_the_cause and c.is_safe_to_remove]
    cases = _one_of_each_name([*named, *safe, *others, *cases])
    found, twins = _distinct([c for c in named if c in found], [c for c in others if c in cases])
    safe = [case for case in safe if case in found and twins.get(case) not in (*named, *safe)]
    return Findings(evidence, cases, found, named, [*named, *safe], twins)


def _distinct(first: list[Case], others: list[Case]) -> tuple[list[Case], dict[Case, Case]]:
    """Drops each case that is only the shadow of a stronger one, as colour is of a lake."""
    leaders, twins = list(first), dict[Case, Case]()
    while others:
        best = max(case.strength for case in others)
        case = min((c for c in others if c.strength >= best - TIE), key=lambda c: c.precedence)
        others = [other for other in others if other is not case]
        # A label says what a shortcut is called, and the pictures where it is, so both are kept.
        rivals = [c for c in leaders if c.suspect.is_a_label == case.suspect.is_a_label]
        rivals = rivals if case.evidence.context.foreign else leaders
        if not rivals or case.costs_beyond(rivals):
            leaders.append(case)
            continue
        nearest = max(rivals, key=lambda leader: (leader.conflicts == case.conflicts).sum())
        if case.strength >= nearest.strength - TIE:
            twins[case] = nearest
    return [*leaders, *twins], twins


def _one_of_each_name(cases: Sequence[Case]) -> list[Case]:
    """The first of each. A kind may offer several readings of one name."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.suspect.name, case)
    return list(first.values())
