"""The records and pictures that let a reader check a finding."""

import numpy as np

from causal_jax.data.splits import in_turn
from causal_jax.evidence import gallery, reliance
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.basis_records import parts_of, traits_of
from causal_jax.evidence.cases import COST, Case
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Shortcut
from causal_jax.evidence.verdict import more_examples, tested_power, with_verdict
from causal_jax.suspects import registry
from causal_jax.suspects.instability import FALSE_DISCOVERIES

SHOWN, CLASSES_SHOWN, OPEN_SHOWN = 8, 4, 3
SIDE = 160


def with_findings(result: Result, findings: Findings) -> Result:
    """`result`, with every suspect and the verdict in its summary, and their pictures."""
    result, weakest = with_suspects(result, findings), tested_power(findings, result.summary.seed)
    return result.adding(with_verdict(result.summary, findings, weakest), {})


def with_suspects(result: Result, findings: Findings) -> Result:
    """The same, with no verdict yet."""
    evidence, context, seed = findings.evidence, findings.evidence.context, result.summary.seed
    on_parts = reliance.OnParts(evidence, seed) if reliance.OnParts.can(evidence) else None

    def described(record: Shortcut, case: Case) -> Shortcut:
        if on_parts and case.suspect.parts:
            record = record.replace(reliance=on_parts.together(case.suspect.parts))
        elif evidence.has_scores:
            values = case.suspect.values(case.evidence.data)
            record = record.replace(reliance=reliance.on_values(values, case.evidence, seed))
        return record.replace(description=findings.names.get(record.name))

    shown = [findings.ignored.get(case, case) for case in findings.listed]
    unsettled = [case for case in findings.others if not case.is_cleared]
    unsettled.sort(key=lambda case: -case.cost.difference().low * case.alone.value)
    (parts, of_parts), (traits, of_traits) = parts_of(findings, on_parts), traits_of(findings, seed)
    pictures = {**findings.pictures, **of_parts, **of_traits}
    for role, cases in {"shortcut": shown, "open": unsettled[:OPEN_SHOWN]}.items():
        for index, case in enumerate(cases if evidence.data.images is not None else ()):
            for kind, rows in _telling_rows(case).items():
                name = f"{role}.{index}.{kind}"
                pictures |= gallery.outlined(name, case.evidence, rows, case.suspect.parts, SIDE)
    summary = result.summary.replace(
        shortcuts=[
            described(_listed(case, findings), before)
            for case, before in zip(findings.listed, shown, strict=True)
        ],
        open=[
            described(case.record(found=False), case).replace(more_examples=more_examples(case))
            for case in unsettled
        ],
        cleared=[case.record(found=False) for case in findings.others if case.is_cleared],
        passed_over=registry.passed_over(context),
        judged="answers" if context.foreign else "model",
        parts=parts,
        traits=traits,
        swaps=findings.swaps,
        swapped=Annotator(findings).segments,
    )
    return result.adding(summary, pictures)


def _listed(case: Case, findings: Findings) -> Shortcut:
    """One that was ignored has its figures from before, and the cost that `remains`."""
    faces = [face.suspect.name for face in findings.found.get(case, ())] or None
    if (before := findings.ignored.get(case)) is None:
        return case.record(found=True).replace(faces=faces)
    remains = case.cost.difference() if case.is_measured else None
    has_fallen = remains is not None and remains.value < max(COST, before.cost.value / 2)
    now, without = case.record(found=False), before.without
    rates = {name: now[name] for name in ("accuracy", "agreeing", "conflicting")}
    return before.record(found=before.p <= FALSE_DISCOVERIES).replace(
        removed=has_fallen and case not in findings.found,
        asked=case.suspect.name in case.evidence.context.setup.ignore,
        without=without and without.replace(**rates),
        remains=remains,
        sides_now=None if without else [now.agreeing, now.conflicting],
        faces=faces,
    )


def _telling_rows(case: Case) -> dict[str, np.ndarray]:
    """Examples where the suspect is `typical` of the class, and conflicting, `wrong` ones."""
    examples, labels = case.evidence.examples, case.evidence.data.labels
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    by_class = sorted(by_class, key=lambda rows: -case.support[rows].mean())[:CLASSES_SHOWN]
    typical = [rows[np.argsort(-case.support[rows])[: SHOWN // len(by_class)]] for rows in by_class]
    wrong = np.flatnonzero(case.conflicts & ~examples.right)
    # The plainest mistakes are those where the model said just what the suspect says.
    followed = examples.answers[wrong] == case.says[wrong].argmax(axis=1)
    wrong = in_turn(wrong[np.lexsort((case.support[wrong], ~followed))], labels)
    own = case.suspect.pictures(examples.data, SHOWN)
    return {"typical": np.concatenate(typical), "wrong": wrong[:SHOWN], **own}
