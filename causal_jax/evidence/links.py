"""What one suspect says of the class, by itself. No model is needed to measure that."""

import dataclasses
from typing import NamedTuple

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal
from causal_jax.evidence.estimates import Mean, clearest_gap
from causal_jax.evidence.examples import units_of
from causal_jax.suspects.expert import Expert, fit_expert
from causal_jax.suspects.protocol import Suspect
from causal_jax.training.logistic import balancing_weights

MIN_CELL = 5
"""A class with fewer examples than this in a domain is not compared there."""
EXAMPLES_PER_VALUE, FOLDS = 100, 3
"""With fewer examples for each of a suspect's values, its expert could learn them by heart, so
each example's opinion comes from an expert that did not see it."""
CONFLICT = 0.9
"""An example conflicts if the suspect gives its class less than this share of a blind guess."""


class Gap(NamedTuple):
    """The clearest of several differences, with a p-value that allows for their number."""

    size: Mean
    p: float


@dataclasses.dataclass(frozen=True, eq=False)
class Link:
    """Classes and domains are weighted equally in every figure.

    Attributes:
        expert: the small model that tells the class from the suspect's values.
        says: `[n, classes]`, its probabilities.
        conflicts: `[n]`, where it speaks against the true class.
        alone, by_source: its accuracy.
        strength: how much more often it names a class for that class than for the others, where
            that is clearest. Classes are compared within a domain, so their shares don't matter.
        instability: the gap in its accuracy between two domains.
        slips: for each class, the examples that it wrongly puts in or out, over the class's size.
        pattern: how `says` varies within the classes, at unit length.
    """

    expert: Expert
    says: np.ndarray
    conflicts: np.ndarray
    alone: Mean
    by_source: dict[str, float]
    strength: Gap | None
    instability: Gap | None
    slips: np.ndarray
    pattern: np.ndarray

    def likeness(self, other: "Link") -> float:
        """How what two suspects say is correlated, among examples of one class."""
        return float(np.sum(self.pattern * other.pattern))


def link_of(suspect: Suspect, data: Dataset, answers: np.ndarray | None = None) -> Link:
    """Given a model's `answers`, it is what the suspect says of those, within each true class."""
    values, strata, units = suspect.values(data), suspect.strata(data), units_of(data)
    told, within = data, strata
    if answers is not None:
        told, within = dataclasses.replace(data, labels=answers), data.labels
    expert = fit_expert(values, told, within)
    says = np.exp(expert(values))
    if answers is not None or len(data) < EXAMPLES_PER_VALUE * values.shape[1]:
        says = _out_of_fold(values, told, within, says)

    guesses, labels = says.argmax(axis=1), data.labels
    hits, weights = guesses == labels, balancing_weights(labels, strata)
    by_source = by_domain(hits, data)
    pattern = residuals(says, labels) / np.sqrt(np.bincount(labels))[labels, None]
    wrong = sum(np.bincount(each[~hits], minlength=says.shape[1]) for each in (labels, guesses))
    sizes = np.bincount(labels, minlength=says.shape[1])
    return Link(
        expert=expert,
        says=says,
        conflicts=conflicts_in(says, labels) & np.ptp(values, axis=0).any(),
        alone=Mean.of(hits, weights, units),
        by_source={name: mean.value for name, mean in by_source.items()},
        strength=_strength(guesses, told.labels, within, units),
        instability=_instability(hits, weights, data) if strata.any() and answers is None else None,
        slips=np.where(sizes >= 2 * MIN_CELL, wrong / sizes.clip(1), np.inf),
        pattern=pattern / (np.linalg.norm(pattern) + 1e-3),
    )


def conflicts_in(says: np.ndarray, labels: np.ndarray) -> np.ndarray:
    classes = (says.max(axis=0) > 1e-6).sum()  # The expert gives nothing to a class it never saw.
    return says[np.arange(len(labels)), labels] < CONFLICT / classes


def by_domain(values: np.ndarray, data: Dataset, *, comparable: bool = False) -> dict[str, Mean]:
    """The mean in each domain, with its classes equal. A `comparable` one has two classes."""
    counts, units = data.counts(), units_of(data)
    each = 1 / counts[data.domains, data.labels]
    kept = (counts >= MIN_CELL).sum(axis=1) > 1 if comparable else counts.any(axis=1)
    return {
        data.domain_names[domain]: Mean.of(values, each * (data.domains == domain), units)
        for domain in np.flatnonzero(kept)
    }


def _out_of_fold(
    values: np.ndarray, data: Dataset, strata: np.ndarray, says: np.ndarray
) -> np.ndarray:
    folds = deal(data, FOLDS, 0)
    for held in (folds == fold for fold in range(FOLDS)):
        if held.any() and not held.all():
            says[held] = np.exp(
                fit_expert(values[~held], data.take(~held), strata[~held])(values[held])
            )
    return says


def _strength(
    guesses: np.ndarray, labels: np.ndarray, strata: np.ndarray, units: np.ndarray | None
) -> Gap | None:
    gaps = []
    for here in (strata == stratum for stratum in np.unique(strata)):
        own, said, unit = labels[here], guesses[here], None if units is None else units[here]
        sizes = np.bincount(own)
        if len(classes := np.flatnonzero(sizes >= MIN_CELL)) > 1:
            weights = (sizes >= MIN_CELL)[own] / sizes[own]
            for label in classes:
                sides = (weights * rows for rows in (own == label, own != label))
                gaps.append(Mean.minus(*(Mean.of(said == label, w, unit) for w in sides)))
    if not gaps:
        return None
    best = max(gaps, key=lambda gap: gap.value - 2 * gap.error)
    return Gap(best, min(1.0, len(gaps) * best.p_above()))


def _instability(hits: np.ndarray, weights: np.ndarray, data: Dataset) -> Gap | None:
    """Each example is set against its class's rate, as a domain may lack some classes."""
    usual = np.bincount(data.labels, hits * weights) / np.bincount(data.labels, weights).clip(1e-30)
    if len(above := by_domain(hits - usual[data.labels], data, comparable=True)) < 2:
        return None
    gap = clearest_gap(list(above.values()))
    return Gap(gap, min(1.0, len(above) * (len(above) - 1) * gap.p_above()))
