"""Phrases as suspects, and as names for parts and shortcuts. A model chooses every such name."""

import dataclasses
import functools
import re
from collections.abc import Sequence

import numpy as np

from causal_jax.audit.findings import Findings, examine
from causal_jax.audit.shortcuts import Case
from causal_jax.audit.suspects import Suspect
from causal_jax.backbones.phrases import Describer
from causal_jax.bases.vocabulary import CONDITIONS, VOCABULARY, caption
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified

PREFIX = "words:"
DECAY = 1e-2
SAMPLE, CONFLICTS = 400, 40
"""The images that are described, and the conflicting ones that are added to name a shortcut."""
MATCH, RUNNER_UP = 0.35, 0.75
"""The least correlation, within classes, that gives a name, and the share of it for a second."""
PRESENT = 0.03
"""The gap between the classes, in cosine, from which a phrase is taken to be in the pictures."""


def phrases_in(name: str) -> list[str]:
    """The phrases of a thing to ignore, which is marked by a comma or by `words:`.

    >>> phrases_in("forest, water"), phrases_in("words:snow"), phrases_in("backgrond")
    (['forest', 'water'], ['snow'], [])
    """
    marked = name.startswith(PREFIX) or ("," in name and not re.match("part:|column:", name))
    pieces = name.removeprefix(PREFIX).split(",") if marked else []
    return list(dict.fromkeys(filter(None, map(str.strip, pieces))))


@dataclasses.dataclass(frozen=True, eq=False)
class Words:
    """Scores images against phrases. Each set of images is embedded once."""

    describer: Describer
    _embedded: dict[Dataset, np.ndarray] = dataclasses.field(default_factory=dict)

    def scores(self, data: Dataset, phrases: Sequence[str]) -> np.ndarray:
        """`[n, phrases]`, how much better each phrase fits than those of the vocabulary do."""
        if data not in self._embedded:
            assert data.images is not None
            self._embedded[data] = self.describer.of_images(data.images)
        vectors = dict(zip(VOCABULARY, self._vocabulary, strict=True))
        if new := [phrase for phrase in phrases if phrase not in vectors]:
            vectors |= zip(new, self.describer.of_phrases(list(map(caption, new))), strict=True)
        centred = np.stack([vectors[phrase] for phrase in phrases]) - self._vocabulary.mean(axis=0)
        return self._embedded[data] @ centred.T

    @functools.cached_property
    def _vocabulary(self) -> np.ndarray:
        return self.describer.of_phrases(list(map(caption, VOCABULARY)))

    def suspect(self, phrases: Sequence[str]) -> Suspect:
        """Several phrases are set against each other, and one alone against the vocabulary."""

        def measure(data: Dataset) -> np.ndarray:
            scores = self.scores(data, phrases)
            return scores - scores.mean(axis=1, keepdims=True) if phrases[1:] else scores

        return Suspect(PREFIX + ", ".join(phrases), "words", measure, DECAY, phrases=tuple(phrases))


def described(findings: Findings, words: Words, seed: int) -> Findings:
    """Adds names, and any shortcut that a phrase of the vocabulary shows, from a sample."""
    evidence = findings.evidence
    rows = stratified(evidence.data, SAMPLE, seed)
    sample = evidence.on(rows)
    own = [phrase for case in findings.asked for phrase in case.suspect.phrases]
    phrases = list(dict.fromkeys([*VOCABULARY, *own, *_class_names(evidence.data)]))
    names: dict[Case | int, str] = {}
    if evidence.cut:
        roots = np.sqrt(evidence.cut.areas(evidence.data))[rows]
        links = _links(roots, words.scores(sample.data, phrases), sample.data.labels)
        names |= {at: phrases[row.argmax()] for at, row in enumerate(links) if row.max() >= MATCH}
    for case in findings.listed:
        choices = CONDITIONS if case.suspect.kind == "statistic" else VOCABULARY
        if not case.suspect.phrases and (name := _name(case, rows, words, [*choices, *own])):
            names[case] = name

    candidates = [words.suspect([phrase]) for phrase in CONDITIONS]
    present = [s for s in candidates if Case(s, sample).gap_between_classes >= PRESENT]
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


def _name(case: Case, rows: np.ndarray, words: Words, phrases: Sequence[str]) -> str:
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
