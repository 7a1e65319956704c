"""Lining up the suspects of some evidence, and settling each one."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from causal_jax.audit import suspects
from causal_jax.audit.answers import Sway
from causal_jax.audit.estimates import discoveries, interaction
from causal_jax.audit.evidence import Evidence
from causal_jax.audit.shortcuts import Case, found_among
from causal_jax.audit.suspects import Suspect

FEWEST_EXAMPLES = 20
SUSPECT_REGIONS = ("background", "mark")
TIE = 0.03
"""Suspects whose accuracies are this close, and that mislead on the same examples, are twins."""
FIRST_IN_A_TIE = ("column", "size", "aspect", "sharpness", "mark", "background", "parts", "words")
"""Parts respond to blur, and every background has a colour, but seldom the other way round."""
PLAIN_TO_SEE = 0.5
"""The gap, in the logarithm of sharpness, size or aspect, that puts one first in a tie."""


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """Every case that was examined, and those `found`, `asked` for, and to be `removed`.

    `twins` gives, for a found case that the data can't tell from another, that other. `names`
    holds the words that a model matched to a case, or to the number of a part.
    """

    evidence: Evidence
    cases: Sequence[Case]
    found: Sequence[Case]
    asked: Sequence[Case]
    removed: Sequence[Case]
    twins: Mapping[Case, Case]
    names: Mapping[Case | int, str] = dataclasses.field(default_factory=dict)

    @property
    def listed(self) -> list[Case]:
        """The shortcuts of the summary: those removed, and then the strongest."""
        return [*self.removed, *(case for case in self.found if case not in self.removed)]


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
    kind = Sway if evidence.foreign else Case
    named = [kind(suspect, evidence) for suspect in asked]
    usual = [*_usual(evidence), *also] if len(evidence.data) >= FEWEST_EXAMPLES else []
    taken, hidden = {own.name for own in asked}, {part for own in asked for part in own.hides}
    fresh = (s for s in usual if s.name not in taken and not (s.parts and hidden >= {*s.parts}))
    cases = [*named, *(kind(suspect, evidence) for suspect in fresh)]
    found = [case for case, is_found in zip(cases, found_among(cases), strict=True) if is_found]
    others = [case for case in found if case not in named and _stands(case)]

    # Parts of the object could be the cause itself, so the user decides on those.
    safe = [c for c in others if removes and not _is_object(c) and c.passes_the_three_tests]
    cases = _one_of_each_name([*named, *safe, *others, *cases])
    found, twins = _distinct([c for c in named if c in found], [c for c in others if c in cases])
    safe = [case for case in safe if case in found and twins.get(case) not in (*named, *safe)]
    return Findings(evidence, cases, found, named, [*named, *safe], twins)


def _distinct(first: list[Case], others: list[Case]) -> tuple[list[Case], dict[Case, Case]]:
    """Drops each case that is only the shadow of a stronger one, as colour is of a lake."""

    def rank(case: Case) -> int:
        names = (case.suspect.name, case.suspect.kind)
        if case.suspect.kind == "statistic" and case.gap_between_classes < PLAIN_TO_SEE:
            return 99
        if case.suspect.name == "mark" and _is_like_the_rest_of_the_background(case):
            return 99
        return next((i for i, name in enumerate(FIRST_IN_A_TIE) if name in names), 99)

    leaders, twins = list(first), dict[Case, Case]()
    while others:
        best = max(case.strength for case in others)
        case = min((c for c in others if c.strength >= best - TIE), key=rank)
        others = [other for other in others if other is not case]
        # A column says what a shortcut is called, and the pictures where it is, so both are kept.
        rivals = [
            c for c in leaders if (c.suspect.kind == "column") == (case.suspect.kind == "column")
        ]
        rivals = rivals if case.evidence.foreign else leaders
        if not rivals or case.costs_beyond(rivals):
            leaders.append(case)
            continue
        nearest = max(rivals, key=lambda leader: (leader.conflicts == case.conflicts).sum())
        if case.strength >= nearest.strength - TIE:
            twins[case] = nearest
    return [*leaders, *twins], twins


def _is_like_the_rest_of_the_background(mark: Case) -> bool:
    """Whether a mark tells no more than the background away from it, as a corner of a lake does.

    A transformer lets other patches see a true mark, so they may come close, but they tell less.
    """
    rest = mark.evidence.cut.unmarked_background() if mark.evidence.cut else None
    return rest is not None and type(mark)(rest, mark.evidence).strength >= mark.strength


def unstable_parts(evidence: Evidence) -> np.ndarray:
    """`[parts]`, those whose link to the class differs between the sources."""
    assert evidence.cut is not None
    return discoveries(interaction(np.sqrt(evidence.cut.areas(evidence.data)), evidence.data))


def _usual(evidence: Evidence) -> Iterator[Suspect]:
    data, cut = evidence.data, evidence.cut
    if cut is not None:
        background, unstable = cut.parts.background, unstable_parts(evidence)
        if evidence.foreign:
            unstable = np.zeros_like(unstable)
        if (background & unstable).any() and (background & ~unstable).any():
            yield cut.suspect(np.flatnonzero(background & unstable), "background")
        if background.any():
            yield cut.suspect(np.flatnonzero(background), "background")
        if cut.marks.any():
            yield cut.suspect(np.flatnonzero(cut.marks), "mark")
        if evidence.foreign and not background.any():
            yield from (cut.suspect([part]) for part in range(cut.count))
        if (unstable & ~background).any():
            yield cut.suspect(np.flatnonzero(unstable & ~background))
    elif len(data.domain_names) > 1 and not (data.holds_images or evidence.foreign):
        yield suspects.domain_cue(data, embedded=evidence.embedded)
    if data.images is not None:
        yield from suspects.from_statistics()


def _is_object(case: Case) -> bool:
    cut, suspect = case.evidence.cut, case.suspect
    has_object = cut is not None and bool(cut.parts.background.any())
    return has_object and suspect.kind == "parts" and suspect.name not in SUSPECT_REGIONS


def _stands(case: Case) -> bool:
    """Parts outside `SUSPECT_REGIONS` are expected to tell the class, so it takes more."""
    if (
        case.suspect.kind != "parts"
        or case.suspect.name in SUSPECT_REGIONS
        or case.evidence.foreign
    ):
        return True
    return case.passes_the_three_tests if _is_object(case) else case.is_unstable


def _one_of_each_name(cases: Sequence[Case]) -> list[Case]:
    """The first of each. The background is examined both whole and as its unstable parts."""
    first: dict[str, Case] = {}
    for case in cases:
        first.setdefault(case.suspect.name, case)
    return list(first.values())
