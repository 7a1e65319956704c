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
from causal_jax.suspects.instability import FALSE_DISCOVERIES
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
    own = [phrase for case in findings.ignored for phrase in case.suspect.phrases]
    phrases = list(dict.fromkeys([*VOCABULARY, *own, *_class_names(evidence.data)]))
    context, scores = evidence.context, words.scores(sample.data, phrases)
    names: dict[str, str] = {}
    if context.parts:
        links = _links(
            np.sqrt(context.parts.areas(evidence.data))[rows], scores, sample.data.labels
        )
        names |= {
            f"part:{at}": phrases[r.argmax()] for at, r in enumerate(links) if r.max() >= MATCH
        }
    if context.traits and (z := sample.data.vectors) is not None:
        for at, link in enumerate(_links(context.traits(z), scores, sample.data.labels)):
            ends = (phrases[end.argmax()] for end in (-link, link) if end.max() >= MATCH)
            names |= {f"trait:{at}": name} if (name := " or ".join(ends)) else {}
    for case in findings.listed:
        choices = case.suspect.vocabulary
        if choices and (name := _name(case, rows, words, [*choices, *own])):
            names[case.suspect.name] = name

    candidates = [Words([phrase], words) for phrase in CONDITIONS]
    present = [s for s in candidates if s.gap_between_classes(sample.data) >= PRESENT]
    again = examine(sample, list(findings.ignored.values()), [*evidence.usual, *present]).found
    found = {case: list(faces) for case, faces in findings.found.items()}
    for cause in ((leader, *faces) for leader, faces in again.items()):
        known = {case.suspect.name for case in cause}
        same = next((c for c in found if known & {f.suspect.name for f in (c, *found[c])}), None)
        new = [case for case in cause if case.suspect in present and case.p <= FALSE_DISCOVERIES]
        if same:
            found[same] += new
        elif new:
            found[new[0]] = new[1:]
    return dataclasses.replace(findings, found=found, names=names)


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
