"""Scoring any model's probabilities against labels, in all and group by group."""

import numpy as np

from causal_jax._internal.wording import class_name
from causal_jax.audit import gallery
from causal_jax.audit.estimates import Mean, class_weights, units_of
from causal_jax.audit.summary import Evaluation, Group, Mistake
from causal_jax.data.record import Dataset

MISTAKES = 16
BINS = 15


def evaluation(probabilities: np.ndarray, data: Dataset, by: str | None, on: str) -> Evaluation:
    """A group is a class under one value of the column `by`, or else in one domain."""
    predicted, units, classes = probabilities.argmax(axis=1), units_of(data), data.classes
    right, conditions = predicted == data.labels, data.column(by or "domain")
    groups = []
    for label, condition in sorted(
        set(zip(data.labels.tolist(), conditions.tolist(), strict=True))
    ):
        rows = (data.labels == label) & (conditions == condition)
        where = f", {by}={condition}" if by else f" in {condition}" * (len(data.domain_names) > 1)
        rate = Mean.of(right, rows, units).rate()
        groups.append(
            Group(
                class_name(classes[label]) + where, rate.value, rate.low, rate.high, int(rows.sum())
            )
        )
    overall, balanced = (
        Mean.of(right, w, units).rate() for w in (np.ones(len(data)), class_weights(data))
    )
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (data.labels, predicted), 1)
    return Evaluation(
        accuracy=float(right.mean()),
        balanced_accuracy=balanced.value,
        worst_group=min(groups, key=lambda group: group.accuracy),
        on=on,
        examples=len(data),
        intervals={
            "accuracy": [overall.low, overall.high],
            "balanced_accuracy": [balanced.low, balanced.high],
        },
        by=by or "domain",
        groups=groups,
        classes=list(classes),
        confusion=confusion.tolist(),
        mistakes=[
            Mistake(
                data.name_of(row),
                classes[data.labels[row]],
                classes[predicted[row]],
                float(probabilities[row].max()),
            )
            for row in _worst(probabilities, data)
        ],
        concerns=[],
        calibration_error=calibration_error(probabilities.max(axis=1), right),
    )


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def mistake_pictures(probabilities: np.ndarray, data: Dataset) -> dict[str, np.ndarray]:
    """The gallery's arrays for an evaluation's `mistakes`."""
    if data.images is None or not len(rows := _worst(probabilities, data)):
        return {}
    return {
        "mistakes.images": gallery.thumbnails(data, rows),
        "mistakes.labels": data.labels[rows],
        "mistakes.predicted": probabilities[rows].argmax(axis=1),
    }


def _worst(probabilities: np.ndarray, data: Dataset) -> np.ndarray:
    wrong = np.flatnonzero(probabilities.argmax(axis=1) != data.labels)
    return wrong[np.argsort(-probabilities[wrong].max(axis=1), kind="stable")[:MISTAKES]]
