"""The figures that a clinical study reports, for one class against the rest.

Each is a mean over examples, or moves like one, so its interval counts each patient once.
"""

from collections.abc import Iterator

import numpy as np

from causal_jax.data.readers.tasks import positive_of
from causal_jax.evidence.clinical import Diagnosis
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.records import Estimate

BINS = 15
MOST_CLASSES, MOST_SLICES = 20, 50
ALL = "all"


def diagnoses(examples: Examples, by: str | None = None) -> list[Diagnosis] | None:
    """In all, at each site, and under each value of the column `by`. None without scores."""
    if len(np.unique(examples.probabilities)) <= 2:
        return None
    return [found for where, rows in _slices(examples, by) for found in of(examples, where, rows)]


def by_site(examples: Examples, how: str) -> list[Diagnosis]:
    """`how` says what the examples are to the model that answered."""
    data = examples.data
    sites = ((data.domain_names[at], data.domains == at) for at in np.unique(data.domains))
    return [found for name, rows in sites for found in of(examples, f"{name}, {how}", rows)]


def of(examples: Examples, where: str, rows: np.ndarray) -> Iterator[Diagnosis]:
    """For the positive class if there is one, and otherwise for each."""
    classes, positive = examples.data.classes, positive_of(examples.data.classes)
    if len(classes) <= MOST_CLASSES:
        for label in range(len(classes)) if positive is None else [positive]:
            yield _diagnosis(examples, label, where, rows)


def _slices(examples: Examples, by: str | None) -> Iterator[tuple[str, np.ndarray]]:
    yield ALL, np.ones(len(examples.data), bool)
    for column in dict.fromkeys(("domain", by or "domain")):
        if 1 < len(values := np.unique(cells := examples.data.column(column))) <= MOST_SLICES:
            yield from ((f"{column}={value}", cells == value) for value in values)


def _diagnosis(examples: Examples, label: int, where: str, rows: np.ndarray) -> Diagnosis:
    has, score = examples.data.labels == label, examples.probabilities[:, label].astype(float)
    sick, well, called = rows & has, rows & ~has, examples.answers == label
    both = sick.any() and well.any()
    return Diagnosis(
        label=examples.data.classes[label],
        where=where,
        examples=int(rows.sum()),
        positives=int(sick.sum()),
        auc=_auc(examples, score, sick, well).rate() if both else None,
        average_precision=_average_precision(examples, score, sick, rows).rate() if both else None,
        sensitivity=examples.mean(called, sick).rate() if sick.any() else None,
        specificity=examples.mean(~called, well).rate() if well.any() else None,
        calibration_error=_calibration_error(examples, score, has, rows),
    )


def _auc(examples: Examples, score: np.ndarray, sick: np.ndarray, well: np.ndarray) -> Mean:
    """By DeLong's placements. Summing them by patient gives Obuchowski's error."""

    def above(others: np.ndarray) -> np.ndarray:
        rising = np.sort(score[others])
        return (rising.searchsorted(score) + rising.searchsorted(score, "right")) / 2 / len(rising)

    sides = examples.mean(above(well), sick), examples.mean(1 - above(sick), well)
    fewer = min(sides, key=lambda side: side.size)
    return fewer._replace(influence=sides[0].influence + sides[1].influence)


def _average_precision(
    examples: Examples, score: np.ndarray, sick: np.ndarray, rows: np.ndarray
) -> Mean:
    """An example also moves the precision at every positive that ranks no higher."""
    order = np.flatnonzero(sick)[np.argsort(score[sick])]
    found, flagged = (
        some.sum() - np.sort(score[some]).searchsorted(score) for some in (sick, rows)
    )
    precision, below = found / flagged.clip(1), score[order].searchsorted(score, "right")
    lifts, drags = (
        np.r_[0, np.cumsum((x / flagged.clip(1))[order])][below] for x in (1, precision)
    )
    own, others = examples.mean(precision, sick), examples.mean(sick * lifts - drags, rows)
    return own._replace(influence=own.influence + others.influence * rows.sum() / sick.sum())


def _calibration_error(
    examples: Examples, score: np.ndarray, has: np.ndarray, rows: np.ndarray
) -> Estimate:
    """Chance alone gives some, so the interval reaches down by that much more."""
    bins = np.minimum((score * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, rows * (score - has))
    found = examples.mean(np.sign(gaps)[bins] * (score - has), rows).difference()
    by_chance = np.sqrt(2 / np.pi * np.bincount(bins, rows * np.square(score - has))).sum()
    return found.replace(low=max(0.0, found.low - float(by_chance) / rows.sum()))
