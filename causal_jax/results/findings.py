"""From an audit's findings to the records of a summary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from causal_jax.data import identifiers
from causal_jax.evidence import rules
from causal_jax.evidence.audit import Audit
from causal_jax.evidence.cases import Case, Finding, Status
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.interventions import Effect
from causal_jax.results.verdict import SuspectRecord, SwapRecord, TraitRecord, Verdict
from causal_jax.suspects.protocol import Context
from causal_jax.suspects.trait import Trait


def listed(audit: Audit) -> dict[str, list[Finding]]:
    """The findings, under the names of the summary's lists."""
    questions = audit.in_state(Status.QUESTION)
    asked = [each for each in questions if not (each.case.before or each.name in audit.ignored)]
    unsettled = [each for each in questions if each not in asked]
    return {
        "shortcuts": [
            *audit.in_state(Status.SHORTCUT),
            *unsettled,
            *audit.in_state(Status.REMOVED),
        ],
        "open": asked[: rules.MAX_QUESTIONS],
        "waiting": asked[rules.MAX_QUESTIONS :],
        "accepted": audit.in_state(Status.ACCEPTED),
        "cleared": audit.in_state(Status.CLEARED),
    }


def verdict_of(audit: Audit, context: Context, names: Mapping[str, str]) -> Verdict:
    """`names` has the words that a model matched to any suspects."""
    unasked = {finding.name for finding in audit.findings if finding.case.suspect in audit.unasked}
    lists: dict[str, Any] = {
        key: [
            _record(each, audit.model.examples).replace(
                asked=each.name in audit.ignored - unasked, description=names.get(each.name)
            )
            for each in some
        ]
        for key, some in listed(audit).items()
    }
    columns = identifiers.passed_over(context.pool or context.data)
    traits = [
        TraitRecord(t.modes.gap, float(t.link), t.has_two_modes) for t in Trait.every(context)
    ]
    return Verdict(
        verdict=audit.verdict,
        gaps=audit.gaps,
        passed_over={f"column:{name}": why for name, why in columns.items()},
        traits=traits or None,
        judged="answers" if audit.model.is_foreign else "model",
        **lists,
    )


def _record(finding: Finding, examples: Examples) -> SuspectRecord:
    now = finding.case
    case, link, given_away = now.before or now, now.link, rules.given_away(now)
    record = SuspectRecord(
        name=finding.name,
        kind=case.suspect.kind,
        found=finding.state == Status.SHORTCUT
        or (finding.state == Status.REMOVED and rules.relies(case)),
        reason=finding.reason,
        asked=False,
        removed=finding.state == Status.REMOVED,
        relied_on=rules.relies(case),
        gives_away=None if given_away is None else examples.data.classes[given_away],
        alone=link.alone.rate(),
        alone_by_source=link.by_source,
        instability=link.instability and link.instability.size.difference(),
        unstable=rules.is_unstable(link),
        effect=case.effect and _swap_record(case.effect),
        accuracy=examples.mean(examples.right, examples.class_weights()).rate(),
        conflicts=int(np.sum(link.conflicts)),
        wrong=int(np.sum(link.conflicts & ~examples.right)),
        faces=[face.suspect.name for face in finding.faces] or None,
        **_costs(case),
    )
    if now is case:
        return record
    agreeing, conflicting, cost = _costs(now).values()
    effect = now.effect and _swap_record(now.effect)
    return record.replace(effect_now=effect, sides_now=[agreeing, conflicting], remains=cost)


def _costs(case: Case) -> dict[str, Any]:
    cost = case.cost
    return {
        "agreeing": cost and cost.agreeing.rate(),
        "conflicting": cost and cost.conflicting.rate(),
        "cost": cost and cost.points.difference(),
    }


def _swap_record(effect: Effect) -> SwapRecord:
    rates = {
        name: getattr(effect, name).rate() for name in ("swapped", "control", "sf", "nc", "pns")
    }
    return SwapRecord(
        examples=effect.size, drop=effect.drop.difference(), sway=effect.sway.value, **rates
    )
