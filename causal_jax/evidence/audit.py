"""The one audit: a model, examples that it has not seen, and suspects give one set of findings."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax.evidence import rules
from causal_jax.evidence.cases import Case, Finding, Status
from causal_jax.evidence.costs import cost_of, told_without, trial_removal
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.interventions import IMAGES, PAIRS, Ask, effects_of
from causal_jax.evidence.links import link_of
from causal_jax.suspects.pairing import draw_trios
from causal_jax.suspects.protocol import Suspect, Swap

FOR_MISTAKES = 2 * IMAGES
DRAWS = 7 * IMAGES + FOR_MISTAKES
"""The altered images that a model is shown, unless its user says otherwise."""


class AuditedModel(NamedTuple):
    """A model, in the form in which an audit takes it.

    Attributes:
        examples: those that it did not train on, with its answers.
        ask: gives its answers on altered copies of those, if it can be asked.
        without: gives the answers of the same model trained to ignore one more suspect, if it can
            be trained again in moments.
        is_foreign: whether it was trained elsewhere, on data that we can't see.
        draws: the most altered images that it may be shown.
    """

    examples: Examples
    ask: Ask | None = None
    without: Callable[[Suspect], Examples] | None = None
    is_foreign: bool = False
    draws: int = DRAWS

    @property
    def draws_for_mistakes(self) -> int:
        """Those of the `draws` that are kept to explain single answers."""
        return min(FOR_MISTAKES, self.draws // 4)


class Suspects(NamedTuple):
    """The `usual` ones, and those that are answered. Some of the `ignored` may be so `unasked`."""

    usual: Sequence[Suspect] = ()
    ignored: Sequence[Suspect] = ()
    accepted: Sequence[Suspect] = ()
    unasked: Sequence[Suspect] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """The `findings` on a `model`, by state and then by weight, and the `gaps` in the search."""

    model: AuditedModel
    findings: list[Finding]
    gaps: list[str]
    ignored: set[str]
    unasked: Sequence[Suspect]

    @property
    def verdict(self) -> str:
        return rules.verdict(self.findings, self.gaps)

    @property
    def cases(self) -> list[Case]:
        return [case for finding in self.findings for case in (finding.case, *finding.faces)]

    def in_state(self, *states: Status) -> list[Finding]:
        return [finding for state in states for finding in self.findings if finding.state == state]


def audit_of(
    model: AuditedModel, suspects: Suspects, seed: int, before: Sequence[Case] = ()
) -> Audit:
    """`before` has the cases of an earlier model, if this one was trained to ignore anything."""
    ignored, accepted = ({suspect.name for suspect in each} for each in suspects[1:3])
    enough = len(model.examples.data) >= rules.MIN_EXAMPLES
    by_name = {
        s.name: s for each in (suspects.usual if enough else (), *suspects[1:]) for s in each
    }
    earlier = {case.suspect.name: case for case in before if case.suspect.name in ignored}
    cases = [_observed(suspect, model, earlier.get(name)) for name, suspect in by_name.items()]
    cases = [_with_covered_cost(case, cases, model.examples) for case in cases]
    cases = _with_effects(cases, model, ignored, seed)
    why = dict.fromkeys(ignored, rules.YOU_SAID)
    why |= {suspect.name: rules.FOUND_EARLIER for suspect in suspects.unasked}
    findings = [
        rules.judged(
            case if case.before else _with_trial(case, model),
            ignored_because=why.get(case.suspect.name),
            accepted=case.suspect.name in accepted,
        )
        for case in cases
    ]
    return Audit(
        model, _by_cause(findings), list(rules.gaps_in(model.examples)), ignored, suspects.unasked
    )


def _observed(suspect: Suspect, model: AuditedModel, before: Case | None) -> Case:
    """What the examples show as they are."""
    examples = model.examples
    if before:
        cost = cost_of(before.link, examples)
        return Case(suspect, before.link, cost, before=before)
    link = link_of(suspect, examples.data)
    case = Case(suspect, link, cost_of(link, examples))
    if model.is_foreign and not rules.relies(case):
        # What it learnt from its training data may not hold in these examples, or be reversed.
        pushes = link_of(suspect, examples.data, examples.answers)
        is_unlinked = rules.is_shown_unlinked(link)
        swayed = Case(suspect, pushes, cost_of(pushes, examples), sways_unlinked=is_unlinked)
        if rules.sways(swayed, link):
            return swayed
    auc = told_without(link, examples) if suspect.is_exact else None
    return dataclasses.replace(case, told_without=auc)


def _with_covered_cost(case: Case, cases: Sequence[Case], examples: Examples) -> Case:
    others = (other for other in cases if rules.could_cover_for(case, other))
    costs = [cost for o in others if (cost := cost_of(case.link, examples, o.link.conflicts))]
    worst = min(costs, key=lambda cost: cost.points.p_above(), default=None)
    return dataclasses.replace(case, covered=worst)


def _with_effects(
    cases: list[Case], model: AuditedModel, ignored: set[str], seed: int
) -> list[Case]:
    """Swaps as many as the model's `draws` allow: the accused first, and then the strongest."""
    if model.ask is None:
        return cases
    data = model.examples.data
    plans = dict[Case, tuple[Swap, np.ndarray]]()
    room = (model.draws - model.draws_for_mistakes) // IMAGES
    wanted = (
        case for case in cases if case.suspect.name in ignored or rules.is_worth_swapping(case)
    )
    for case in sorted(wanted, key=lambda c: (c.suspect.name not in ignored, -rules.promise(c))):
        if len(plans) < room and (swap := case.suspect.swap(data)):
            trios = draw_trios(case.link.says, data.labels, swap.possible, PAIRS, seed)
            plans |= {case: (swap, trios)} if len(trios) else {}
    found = effects_of(list(plans.values()), model.examples, model.ask)
    effects = dict(zip(plans, found, strict=True))
    return [dataclasses.replace(case, effect=effects.get(case)) for case in cases]


def _with_trial(case: Case, model: AuditedModel) -> Case:
    if model.without is None or not rules.needs_trial_removal(case):
        return case
    trial = trial_removal(case.link, model.examples, model.without(case.suspect))
    return dataclasses.replace(case, trial=trial)


def _by_cause(findings: Sequence[Finding]) -> list[Finding]:
    """One finding for each cause, with the others that are the same cause as its faces."""
    causes: list[Finding] = []
    for finding in sorted(findings, key=lambda each: (each.state, -rules.weight(each.case))):
        same = (at for at, cause in enumerate(causes) if rules.is_face_of(cause, finding))
        if (at := next(same, None)) is None:
            causes.append(finding)
        else:
            causes[at] = causes[at]._replace(faces=(*causes[at].faces, finding.case))
    return list(map(rules.plainest_face, causes))
