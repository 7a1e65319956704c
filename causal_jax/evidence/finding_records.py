"""The records and pictures that let a reader check a finding."""

from typing import Any

import numpy as np

from causal_jax.evidence import gallery, reliance
from causal_jax.evidence.cases import Case
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Part, Shortcut
from causal_jax.suspects.region import unstable_parts

SHOWN, CLASSES_SHOWN, OF_A_PART = 8, 4, 4
SIDE = 160


def with_findings(result: Result, findings: Findings) -> Result:
    """`result`, with the shortcuts and the parts in its summary, and their pictures."""
    evidence, context, seed = findings.evidence, findings.evidence.context, result.summary.seed
    on_parts = None
    if context.parts and context.embedded and (evidence.folds == 0).any():
        on_parts = reliance.OnParts(evidence, seed)
    shortcuts, arrays = [], dict[str, Any](findings.pictures)
    for index, case in enumerate(findings.listed):
        shortcuts.append(found := _record(case, findings, on_parts, seed))
        if evidence.data.images is not None and (found.removed or not found.twin_of):
            for kind, rows in _telling_rows(case).items():
                name = f"shortcut.{index}.{kind}"
                arrays |= _pictures(name, case.evidence, rows, case.suspect.parts)
    parts = None
    if context.parts and (on_parts or context.foreign):
        parts = _parts(findings, on_parts)
        for part, area in enumerate(context.parts.areas(evidence.data).T):
            # An image that the part fills has no outline to show.
            order = np.argsort(-np.where(area < 0.6, area, 0.6 - area))
            rows = order[area[order] > 0][:OF_A_PART]
            arrays |= _pictures(f"part.{part}", evidence, rows, (part,), gallery.THUMBNAIL)
    judged = "linear head" if evidence.given is None else "model"
    summary = result.summary.replace(
        shortcuts=shortcuts,
        cleared=[
            case.record(found=False) for case in findings.cases if case not in findings.listed
        ],
        judged="answers" if context.foreign else judged,
        parts=parts,
        swaps=findings.swaps,
    )
    return result.adding(summary, arrays)


def _record(
    case: Case, findings: Findings, on_parts: reliance.OnParts | None, seed: int
) -> Shortcut:
    relied = None
    if on_parts and case.suspect.parts:
        relied = on_parts.together(case.suspect.parts)
    elif not case.evidence.context.foreign:
        relied = reliance.on_suspect(case.suspect, case.evidence, seed)
    flags = {role: case in getattr(findings, role) for role in ("found", "removed", "asked")}
    return case.record(**flags).replace(
        reliance=relied,
        description=findings.names.get(case),
        twin_of=findings.twins[case].suspect.name if case in findings.twins else None,
        phrases=list(case.suspect.phrases) or None,
    )


def _telling_rows(case: Case) -> dict[str, np.ndarray]:
    """Examples where the suspect is `typical` of the class, and conflicting, `wrong` ones."""
    evidence, labels = case.evidence, case.evidence.data.labels
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    by_class = sorted(by_class, key=lambda rows: -case.support[rows].mean())[:CLASSES_SHOWN]
    typical = [rows[np.argsort(-case.support[rows])[: SHOWN // len(by_class)]] for rows in by_class]
    wrong = np.flatnonzero(case.conflicts & ~evidence.examples.right)
    # The plainest mistakes are those where the model said just what the suspect says.
    followed = evidence.examples.answers[wrong] == case.says[wrong].argmax(axis=1)
    wrong = gallery.in_turn(wrong[np.lexsort((case.support[wrong], ~followed))], labels)
    own = case.suspect.pictures(evidence.data, SHOWN)
    return {"typical": np.concatenate(typical), "wrong": wrong[:SHOWN], **own}


def _pictures(
    name: str, evidence: Evidence, rows: np.ndarray, parts: tuple[int, ...], side: int = SIDE
) -> dict[str, np.ndarray]:
    if not len(rows):
        return {}
    arrays = gallery.answered(name, evidence.examples, rows, side)
    if parts and (maps := evidence.context.parts):
        arrays[f"{name}.masks"] = np.isin(maps.of(evidence.data)[rows], parts)
    return arrays


def _parts(findings: Findings, on_parts: reliance.OnParts | None) -> list[Part]:
    evidence, data, maps = (
        findings.evidence,
        findings.evidence.data,
        findings.evidence.context.parts,
    )
    assert maps is not None
    roots, present = np.sqrt(maps.areas(data)), np.unique(data.labels)
    means = np.stack([np.average(roots, 0, evidence.weights * (data.labels == c)) for c in present])
    spread = np.sqrt(
        evidence.weights @ np.square(roots - means[np.searchsorted(present, data.labels)])
    )
    others = (means.sum(axis=0) - means.max(axis=0)) / (len(present) - 1)
    links, unstable = (
        (means.max(axis=0) - others) / (spread + 1e-6),
        unstable_parts(evidence.context),
    )
    return [
        Part(
            area=float(maps.parts.area[part]),
            background=bool(maps.parts.background[part]),
            goes_with=data.classes[present[means[:, part].argmax()]],
            link=float(links[part]),
            unstable=bool(unstable[part]),
            reliance=relied,
            description=findings.names.get(part),
        )
        for part, relied in enumerate(on_parts.each() if on_parts else [None] * maps.count)
    ]
