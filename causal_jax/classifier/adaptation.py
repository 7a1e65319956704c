"""Making a model's probabilities right for a site. The order of its examples by risk stays."""

import dataclasses
from typing import NamedTuple

import numpy as np

from causal_jax.classifier.model import Classifier
from causal_jax.classifier.new_site import reference_of
from causal_jax.classifier.reference import Recalibration
from causal_jax.data.splits import deal
from causal_jax.evidence.examples import Examples
from causal_jax.rule import Rule

FOLDS = 10


class Learned(NamedTuple):
    """From labelled examples.

    Attributes:
        change: of the probabilities.
        cutoffs: new ones, if they were clearly better than the same answers as before.
        loss: the cross-entropy before and after, each example scored by a fit without it.
    """

    change: Recalibration
    cutoffs: np.ndarray | None
    loss: list[float]


def learned(model: Classifier, labelled: Examples, shares: np.ndarray | None) -> Learned:
    """Unless the site's `shares` are given, the examples are taken for a random sample of it."""
    data, before, even = labelled.data, labelled.probabilities, reference_of(model).even

    votes, classes = data.votes(), before.shape[1]

    def fit(rows: np.ndarray) -> tuple[Recalibration, np.ndarray]:
        labels, weights = data.labels[rows], votes[rows]
        own = (np.bincount(labels, weights, classes) + 1) / (weights.sum() + classes)
        start = even.at(own)
        return start.then(Recalibration.fit(start(before[rows]), labels, weights)), own

    folds, after, answers = deal(data, FOLDS, 0), np.empty(before.shape), np.empty(len(data), int)
    for held in (folds == fold for fold in np.unique(folds)):
        change, own = fit(~held)
        after[held] = change(before[held])
        answers[held] = Rule(cutoffs=tuple(own)).answers(after[held])
    balanced = votes / np.bincount(data.labels, votes)[data.labels]
    gain = labelled.mean(1.0 * (answers == data.labels) - labelled.right, balanced)
    truths = (p[np.arange(len(p)), data.labels] for p in (before, after))
    loss = [float(np.average(-np.log(p + 1e-12), weights=votes)) for p in truths]
    change, own = fit(np.ones(len(data), bool))
    if shares is not None:
        change, own = change.at(shares / own), shares
    return Learned(change, own if gain.p_above() < 0.05 else None, loss)


def changed(model: Classifier, change: Recalibration) -> Classifier:
    """With other probabilities, and with cut-offs that give the very same answers."""
    even = np.full(len(model.classes), 1 / len(model.classes))
    return dataclasses.replace(
        model,
        temperature=model.temperature / change.scale,
        shift=tuple((change.scale * np.array(model.shift or 0 * even) + change.bias).tolist()),
        cutoffs=tuple(change(np.array(model.cutoffs or even)).tolist()),
        reference=reference_of(model).after(change),
    )
