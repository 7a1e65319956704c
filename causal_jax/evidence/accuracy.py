"""How often a model is right: in all, in each domain, and group by group."""

import numpy as np

from causal_jax._internal import notebook
from causal_jax._internal.wording import class_name
from causal_jax.evidence.diagnosis import Diagnosis, diagnoses
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.records import Estimate, Record, Tabled

MISTAKES = 16
BINS = 15


class Accuracy(Record, frozen=True):
    """On one domain: in all, for each class that it has, and of each control."""

    examples: int
    accuracy: float
    by_class: list[float | None]
    controls: dict[str, float] | None = None

    @property
    def balanced(self) -> float | None:
        """The mean over the classes that the domain has, or None if it has only one."""
        known = [share for share in self.by_class if share is not None]
        return float(np.mean(known)) if known[1:] else None

    def of(self, control: str | None) -> float:
        """The model's own accuracy, or that of a control."""
        return (self.controls or {})[control] if control else self.accuracy


class Group(Record, frozen=True):
    """The accuracy on one `label` under one `condition`, with its 95% interval."""

    name: str
    accuracy: float
    low: float
    high: float
    examples: int
    label: str | None = None
    condition: str | None = None


class Mistake(Record, frozen=True):
    path: str
    label: str
    predicted: str
    confidence: float


class Evaluation(Tabled, frozen=True, kw_only=True):
    """How a saved model does on labelled examples.

    Attributes:
        on: `test split`, or `all examples`.
        intervals: of `accuracy` and `balanced_accuracy`, at 95%.
        by: the column that, with the class, makes a group.
        confusion: `[true class][predicted class]`, as counts.
        mistakes: those that the model was surest of.
        left_out: the examples that were not scored as the model had seen them, by reason.
    """

    accuracy: float
    balanced_accuracy: float
    worst_group: Group
    on: str
    examples: int
    intervals: dict[str, list[float]]
    by: str
    groups: list[Group]
    classes: list[str]
    confusion: list[list[int]]
    mistakes: list[Mistake]
    concerns: list[str]
    calibration_error: float | None = None
    left_out: dict[str, int] | None = None
    diagnoses: list[Diagnosis] | None = None

    def _repr_html_(self) -> str:
        whole = {"accuracy": "All examples", "balanced_accuracy": "Classes weighted equally"}
        rows = [(n, self.examples, Estimate(self[k], *self.intervals[k])) for k, n in whole.items()]
        rows += [(g.name, g.examples, Estimate(g.accuracy, g.low, g.high)) for g in self.groups]
        cells = ([name, f"{size:,}", str(rate)] for name, size, rate in rows)
        header = ["Group", "Examples", "Accuracy [95%]"]
        return notebook.card(f"Accuracy (%): {self.on}", header, cells, *self.concerns)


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
        name = class_name(data.classes[label])
        rate = examples.mean(examples.right, rows * examples.weights).rate()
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
