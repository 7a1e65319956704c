"""Names in words for parts and shortcuts. A model chooses every one."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from causal_jax.backbones.phrases import Describer
from causal_jax.bases.vocabulary import CONDITIONS, VOCABULARY
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.evidence.cases import Case
from causal_jax.evidence.findings import Findings, examine
from causal_jax.suspects.words import PhraseMatcher, Words

SAMPLE, CONFLICTS = 400, 40
"""The images that are described, and the conflicting ones that are added to name a shortcut."""
MATCH, RUNNER_UP = 0.35, 0.75
"""The least correlation, within classes, that gives a name, and the share of it for a second."""
PRESENT = 0.03
"""The gap between the classes, in cosine, from which a phrase is taken to be in the pictures."""


def described(findings: Findings, describer: Describer, seed: int) -> Findings:
    """Adds names, and any shortcut that a phrase of the vocabulary shows, from a sample."""
    evidence, words = findings.evidence, PhraseMatcher(describer)
    rows = stratified(evidence.data, SAMPLE, seed)
    sample = evidence.on(rows)
    own = [phrase for case in findings.asked for phrase in case.suspect.phrases]
    phrases = list(dict.fromkeys([*VOCABULARY, *own, *_class_names(evidence.data)]))
    names: dict[Case | int, str] = {}
    if evidence.context.parts:
        roots = np.sqrt(evidence.context.parts.areas(evidence.data))[rows]
        links = _links(roots, words.scores(sample.data, phrases), sample.data.labels)
        names |= {at: phrases[row.argmax()] for at, row in enumerate(links) if row.max() >= MATCH}
    for case in findings.listed:
        choices = case.suspect.vocabulary
        if choices and (name := _name(case, rows, words, [*choices, *own])):
            names[case] = name

    candidates = [Words([phrase], words) for phrase in CONDITIONS]
    present = [s for s in candidates if s.gap_between_classes(sample.data) >= PRESENT]
    again = examine(sample, asked=[case.suspect for case in findings.listed], also=present)
    new = [case for case in again.found if case.suspect in present]
    same = {case.suspect: case for case in (*findings.listed, *new)}
    twins = {case: same.get(again.twins[case].suspect) for case in new if case in again.twins}
    return dataclasses.replace(
        findings,
        cases=[*findings.cases, *new],
        found=[*findings.found, *new],
        twins={**findings.twins, **{case: twin for case, twin in twins.items() if twin}},
        names=names,
    )


def _name(case: Case, rows: np.ndarray, words: PhraseMatcher, phrases: Sequence[str]) -> str:
    """The phrases that best follow what the suspect says, among images of one class."""
    data = case.evidence.data
    rows = np.union1d(rows, np.argsort(case.support)[:CONFLICTS])
    says = case.says[rows] - case.says[rows].mean(axis=1, keepdims=True)
    links = _links(says, words.scores(data.take(rows), phrases), data.labels[rows])
    best = sorted(((row.max(), phrases[row.argmax()]) for row in links), reverse=True)
    least = max(MATCH, RUNNER_UP * best[0][0])
    return " or ".join([*dict.fromkeys(phrase for link, phrase in best if link >= least)][:2])


def _links(values: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[values, phrases]`, correlations within the classes."""

    def standard(x: np.ndarray) -> np.ndarray:
        classes, own = np.unique(labels, return_inverse=True)
        x = x - np.stack([x[labels == label].mean(axis=0) for label in classes])[own]
        return x / np.linalg.norm(x, axis=0).clip(1e-9)

    return standard(values).T @ standard(scores)


def _class_names(data: Dataset) -> list[str]:
    return [name.replace("_", " ") for name in data.classes if not name.isdecimal()]
