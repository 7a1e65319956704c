"""How often a model is right: in all, in each domain, and group by group."""

import numpy as np

from causal_jax._internal.wording import class_name
from causal_jax.evidence.diagnosis import diagnoses
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.summary import Accuracy, Evaluation, Group, Mistake

MISTAKES = 16
BINS = 15


def by_domain(*several: Examples) -> dict[str, Accuracy]:
    """In each domain that the examples come from: in all, by class, and of the controls."""
    return {
        examples.data.domain_names[domain]: _accuracy(examples, examples.data.domains == domain)
        for examples in several
        for domain in np.unique(examples.data.domains)
    }


def _accuracy(examples: Examples, rows: np.ndarray) -> Accuracy:
    def mean(values: np.ndarray, rows: np.ndarray) -> float:
        return float(np.average(values[rows], weights=examples.weights[rows]))

    members = (rows & (examples.data.labels == at) for at in range(len(examples.data.classes)))
    by_class = [mean(examples.right, own) if own.any() else None for own in members]
    controls = {name: mean(share, rows) for name, share in examples.controls.items()}
    return Accuracy(int(rows.sum()), mean(examples.right, rows), by_class, controls)


def evaluation(examples: Examples, by: str | None, on: str) -> Evaluation:
    """A group is a class under one value of the column `by`, or else in one domain."""
    data, right, answers = examples.data, examples.right, examples.answers
    groups, weights = _groups(examples, by), examples.weights
    overall, balanced = (
        examples.mean(right, w).rate() for w in (weights, examples.class_weights())
    )
    confusion = np.zeros((len(data.classes),) * 2)
    np.add.at(confusion, (data.labels, answers), weights)
    if data.weights is not None:
        whole = "the test split" if on == "test split" else on
        on = f"a sample of {whole}, weighted to stand for all {round(weights.sum()):,}"
    return Evaluation(
        accuracy=float(np.average(right, weights=weights)),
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
        classes=list(data.classes),
        confusion=confusion.round().astype(int).tolist(),
        mistakes=[
            Mistake(
                data.name_of(row),
                data.classes[data.labels[row]],
                data.classes[answers[row]],
                float(examples.probabilities[row, answers[row]]),
            )
            for row in surest_mistakes(examples)
        ],
        concerns=[],
        calibration_error=calibration_error(examples) if examples.has_scores else None,
        diagnoses=diagnoses(examples, by),
    )


def _groups(examples: Examples, by: str | None) -> list[Group]:
    data, groups = examples.data, []
    conditions = data.column(by or "domain")
    for label, condition in sorted({*zip(data.labels.tolist(), conditions.tolist(), strict=True)}):
        rows = (data.labels == label) & (conditions == condition)
        where = f", {by}={condition}" if by else f" in {condition}" * (len(data.domain_names) > 1)
        name, rate = (
            class_name(data.classes[label]),
            examples.mean(examples.right, rows * examples.weights).rate(),
        )
        figures = rate.value, rate.low, rate.high, int(rows.sum())
        groups.append(Group(name + where, *figures, data.classes[label], condition))
    return groups


def calibration_error(examples: Examples) -> float:
    """The mean gap between an answer's probability and its being right, over bins of the former."""
    confidence = examples.probabilities[np.arange(len(examples.data)), examples.answers]
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, examples.weights * (confidence - examples.right))
    return float(np.abs(gaps).sum() / examples.weights.sum())


def surest_mistakes(examples: Examples) -> np.ndarray:
    """The rows of the wrong answers that the model was surest of."""
    wrong = np.flatnonzero(~examples.right)
    weighed = examples.rule.weighed(examples.probabilities[wrong])
    sureness = weighed.max(axis=1) / weighed.sum(axis=1)
    return wrong[np.argsort(-sureness, kind="stable")[:MISTAKES]]
