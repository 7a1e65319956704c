"""Settling each suspect of some evidence: found, open or cleared, and perhaps to be removed."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from causal_jax.evidence.answer_case import AnswerCase
from causal_jax.evidence.cases import Case
from causal_jax.evidence.causes import SAME, Causes, causes_of, face_of, uncovered
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.summary import Swaps
from causal_jax.suspects import registry
from causal_jax.suspects.instability import FALSE_DISCOVERIES, discoveries
from causal_jax.suspects.protocol import Suspect

FEWEST_EXAMPLES = 20
ROUNDS = 4
"""The most times that removal is repeated. Each removes one cause."""


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """One audit of one model.

    Attributes:
        cases: every one that was examined.
        found: the shortcuts, the strongest first, each with its other faces.
        ignored: those of the cases that the model was trained to ignore, each with the case as it
            stood before.
        names: the words that a model matched to a suspect's name.
        swaps, pictures: what came of exchanging a suspect between images, if that was done.
    """

    evidence: Evidence
    cases: Sequence[Case]
    found: Causes
    ignored: Mapping[Case, Case] = dataclasses.field(default_factory=dict)
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    swaps: Swaps | None = None
    pictures: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def listed(self) -> list[Case]:
        """The shortcuts of the summary: those that are left, and then those that were ignored."""
        return list(dict.fromkeys([*self.found, *self.ignored]))

    @property
    def others(self) -> list[Case]:
        """The cases that are neither listed, nor the face of one that is."""
        taken = {*self.listed, *(face for faces in self.found.values() for face in faces)}
        return [case for case in self.cases if case not in taken]


def examine(
    evidence: Evidence, ignored: Sequence[Case] = (), among: Sequence[Suspect] | None = None
) -> Findings:
    """Examines what the model has `ignored`, and the usual suspects or else those `among`."""
    before = {case_of(case.suspect, evidence): case for case in ignored}
    taken, foreign = {case.suspect.name for case in ignored}, evidence.context.foreign
    hidden = {part for case in ignored for part in case.suspect.hides if not foreign}
    enough = len(evidence.data) >= FEWEST_EXAMPLES
    usual = (evidence.usual if among is None else among) if enough else []
    fresh = (s for s in usual if s.name not in taken and not (s.parts and hidden >= {*s.parts}))
    cases = [case_of(suspect, evidence) for suspect in fresh]
    cases = [*uncovered([c for c in cases if c.suspect.is_a_question or c.stands]), *before]
    # A link too perfect to measure is no sign that a removal failed.
    passed = discoveries(np.array([1 if c in before and c.is_scarce else c.p for c in cases]))
    found = [c for c, is_found in zip(cases, passed, strict=True) if is_found]
    found = [case for case in found if case in before or case.stands]
    cases = _one_of_each_name([*found, *cases])
    causes = causes_of([c for c in found if c in cases], [c for c in found if c in before])
    # Once a cause is found, a face needs less evidence to give it its name.
    likely = (c for c in cases if c not in found and c.p <= FALSE_DISCOVERIES and c.stands)
    found += [c for c in likely if any(c.likeness(leader) >= SAME for leader in causes)]
    causes = causes_of([c for c in found if c in cases], [c for c in found if c in before])
    findings = Findings(evidence, cases, causes, before)
    for case in findings.others if causes else ():
        if not case.is_cleared and (leader := face_of(case, list(causes))):
            causes[leader].append(case)
    return findings


def to_remove(evidence: Evidence, *, unasked: bool) -> list[Case]:
    """What the user asked to ignore, and then, round by round, all that is safe to remove.

    The site goes first, as whatever differs between sites would otherwise be taken for the cause.
    """
    cases = [Case(suspect, evidence) for suspect in registry.ignored(evidence.context)]
    for _ in range(ROUNDS * unasked):
        rest = examine(evidence.without(*(c.suspect for c in cases)), cases, evidence.removable)
        causes = ((name, *faces) for name, faces in rest.found.items() if name not in rest.ignored)
        sites = [c for c in rest.cases if c.suspect.between_sources and c not in rest.ignored]
        safe = (case for cause in (sites, *causes) for case in cause if _may_go(case))
        if (case := next(safe, None)) is None:
            break
        cases.append(case)
    return cases


def case_of(suspect: Suspect, evidence: Evidence) -> Case:
    """Another's model is judged by its answers, unless only the domains can accuse the suspect."""
    by_domains = suspect.tells_the_class and not suspect.is_a_question
    return (AnswerCase if evidence.context.foreign and not by_domains else Case)(suspect, evidence)


def _may_go(case: Case) -> bool:
    """Parts of the object could be the cause, so the user decides on those. A site never is."""
    if case.suspect.between_sources:
        is_costly = case.is_linked and case.cost.p_above() <= FALSE_DISCOVERIES
    else:
        is_costly = case.p <= FALSE_DISCOVERIES and not case.suspect.may_be_the_cause
    return is_costly and case.is_safe_to_remove


def _one_of_each_name(cases: Sequence[Case]) -> list[Case]:
    """The first of each. A kind may offer several readings of one name."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.suspect.name, case)
    return list(first.values())
