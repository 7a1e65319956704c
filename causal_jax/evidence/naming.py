"""Names in words for suspects. A model of images and text chooses every one."""

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax.backbones.phrases import Describer
from causal_jax.bases.vocabulary import VOCABULARY
from causal_jax.data.splits import stratified
from causal_jax.evidence.audit import Audit
from causal_jax.evidence.cases import Status
from causal_jax.suspects.words import PhraseMatcher

SAMPLE = 400
MIN_CORRELATION = 0.5
"""Between a phrase's fit and what the suspect says, among images of one class."""
MIN_FIT = 0.04
"""How much better than the vocabulary's mean, in cosine, a phrase must fit the images that have
the suspect. The best of many phrases can follow a suspect without describing any image."""


def names_in(audit: Audit, describer: Describer, seed: int) -> dict[str, str]:
    """For each finding that is not cleared, the phrases that fit its two ends, if any do."""
    rows = stratified(audit.model.examples.data, SAMPLE, seed)
    sample = audit.model.examples.data.take(rows)
    fits, names = PhraseMatcher(describer).scores(sample, VOCABULARY), {}
    for finding in (each for each in audit.findings if each.state != Status.CLEARED):
        says = finding.case.link.says[rows]
        links = _standard(says, sample.labels).T @ _standard(fits, sample.labels)
        surest = np.argsort(-says, axis=0)[: len(rows) // 10 + 1]
        links *= (links >= MIN_CORRELATION) & (fits[surest].mean(axis=0) >= MIN_FIT)
        ends = sorted((end for end in links if end.any()), key=lambda end: -end.max())
        if phrases := list(dict.fromkeys(VOCABULARY[end.argmax()] for end in ends)):
            names[finding.name] = " or ".join(phrases[:2])
    return names


def _standard(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    within = residuals(values, labels)
    return within / np.linalg.norm(within, axis=0).clip(1e-9)
