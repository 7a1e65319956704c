"""The figures that a clinical study reports, for one class against the rest.

Each is a mean over examples, or moves like one, so its interval counts each patient once.
"""

from collections.abc import Iterator

import numpy as np

from causal_jax.data.readers.tasks import positive_of
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.records import Estimate, Record

BINS = 15
MOST_CLASSES, MOST_SLICES = 20, 50
ALL = "all"


class Diagnosis(Record, frozen=True, kw_only=True):
    """One `label` against the rest, on the examples `where`. A figure may lack a side it needs."""

    label: str
    where: str
    examples: int
    positives: int
    auc: Estimate | None
    average_precision: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    calibration_error: Estimate


def diagnoses(examples: Examples, by: str | None = None) -> list[Diagnosis] | None:
    """In all, at each site, and under each value of the column `by`. None without scores."""
    if not examples.has_scores:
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
    has, called = examples.data.labels == label, examples.answers == label
    sick, well = (examples.weights * (rows & side) for side in (has, ~has))
    both, rank = sick.any() and well.any(), _ranks(examples.probabilities, label)
    return Diagnosis(
        label=examples.data.classes[label],
        where=where,
        examples=int(rows.sum()),
        positives=int((rows & has).sum()),
        auc=area_under_curve(examples, label, sick, well).rate() if both else None,
        average_precision=_average_precision(examples, rank, sick, well).rate() if both else None,
        sensitivity=examples.mean(called, sick).rate() if sick.any() else None,
        specificity=examples.mean(~called, well).rate() if well.any() else None,
        calibration_error=_calibration_error(examples, label, sick + well),
    )


def _ranks(probabilities: np.ndarray, label: int) -> np.ndarray:
    """From 0, by the label's probability. Where that has rounded to 1, the others' still differ."""
    score = probabilities[:, label].astype(float)
    others = np.delete(probabilities[score == 1], label, axis=1).sum(axis=1, dtype=float)
    score[score == 1] = 2 - np.log(others.clip(1e-320))
    return np.unique(score, return_inverse=True)[1]


def area_under_curve(examples: Examples, label: int, sick: np.ndarray, well: np.ndarray) -> Mean:
    """By DeLong's placements. Summing them by patient gives Obuchowski's error."""
    rank = _ranks(examples.probabilities, label)

    def above(others: np.ndarray) -> np.ndarray:
        shares = np.bincount(rank, others) / others.sum()
        return (np.cumsum(shares) - shares / 2)[rank]

    sides = examples.mean(above(well), sick), examples.mean(1 - above(sick), well)
    fewer = min(sides, key=lambda side: side.size)
    return fewer._replace(influence=sides[0].influence + sides[1].influence)


def _average_precision(
    examples: Examples, rank: np.ndarray, sick: np.ndarray, well: np.ndarray
) -> Mean:
    """An example also moves the precision at every positive that ranks no higher."""
    positives, everyone = np.bincount(rank, sick), np.bincount(rank, sick + well)
    found, flagged = (np.cumsum(x[::-1])[::-1].clip(1e-30) for x in (positives, everyone))
    precision = found / flagged
    lifts, drags = (np.cumsum(positives * x / flagged)[rank] for x in (1, precision))
    own = examples.mean(precision[rank], sick)
    others = examples.mean((sick > 0) * lifts - drags, sick + well)
    return own._replace(influence=own.influence + others.influence * everyone.sum() / sick.sum())


def _calibration_error(examples: Examples, label: int, weights: np.ndarray) -> Estimate:
    """Chance alone gives some, so the interval reaches down by that much more."""
    score = examples.probabilities[:, label].astype(float)
    bins = np.minimum((score * BINS).astype(int), BINS - 1)
    errors = score - (examples.data.labels == label)
    signs = np.sign(np.bincount(bins, weights * errors))
    found = examples.mean(signs[bins] * errors, weights).difference()
    by_chance = np.sqrt(2 / np.pi * np.bincount(bins, np.square(weights * errors))).sum()
    return found.replace(low=max(0.0, found.low - float(by_chance / weights.sum())))
