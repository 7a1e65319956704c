"""What a model's held-out examples looked like, in sums that a new site can be set against."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize
from scipy.special import log_softmax, softmax

from causal_jax.bases.traits import Traits
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.data.statistics import STATISTICS
from causal_jax.evidence.examples import Examples

MOST_CLASSES = 100
CONFIDENCE_STEPS = (0.7, 0.9)
"""Answers are counted by their class, and by which of these their probability passes."""
FREE_SCALE, FREE_BIAS = 0.3, 1.5
"""How far a recalibration is expected to move the log of the scale, and a class's logit."""


class Recalibration(NamedTuple):
    """New log-probabilities are `scale` times the old, plus `bias`."""

    scale: float
    bias: np.ndarray

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """The likeliest, under a prior that keeps a few examples from moving it far."""
        logs = _logs(probabilities)
        spread = np.r_[FREE_SCALE, np.full(logs.shape[1], FREE_BIAS)]

        wanted = labels[:, None] == np.arange(logs.shape[1])

        def loss_and_slope(x: np.ndarray) -> tuple[float, np.ndarray]:
            new = log_softmax(np.exp(x[0]) * logs + x[1:], axis=1)
            errors = weights[:, None] * (np.exp(new) - wanted)
            slope = np.r_[np.exp(x[0]) * np.vdot(errors, logs), errors.sum(axis=0)]
            return np.square(x / spread).sum() / 2 - weights @ new[wanted], slope + x / spread**2

        x = optimize.minimize(loss_and_slope, 0 * spread, jac=True, method="L-BFGS-B").x
        return cls(float(np.exp(x[0])), x[1:])

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return softmax(self.scale * _logs(probabilities) + self.bias, axis=-1)

    def then(self, other: "Recalibration") -> Self:
        return type(self)(self.scale * other.scale, other.scale * self.bias + other.bias)

    def undone(self) -> Self:
        return type(self)(1 / self.scale, -self.bias / self.scale)

    def at(self, shares: np.ndarray) -> Self:
        """From probabilities that assume equal classes, to those for these shares."""
        return type(self)(self.scale, self.bias + np.log(shares))


class Reference(NamedTuple):
    """Sums over held-out examples.

    Attributes:
        scale, bias: what makes the probabilities right if the classes are equally common.
        answers: `[classes, kinds]`, how often each class got each kind of answer, after that.
        mean, spread: of the `signs`.
    """

    scale: np.ndarray
    bias: np.ndarray
    answers: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, held_out: Examples, traits: Traits | None, overconfidence: float) -> Self | None:
        """New domains call for `overconfidence` times the temperature that these examples do."""
        data, classes = held_out.data, len(held_out.data.classes)
        if classes > MOST_CLASSES or len(np.unique(data.labels)) < classes:
            return None
        votes = dataclasses.replace(data, weights=None).votes()
        totals = np.bincount(data.labels, votes)
        weights = votes * totals.min() / totals[data.labels]
        even = Recalibration.fit(held_out.probabilities, data.labels, weights)
        even = even.then(Recalibration(1 / overconfidence, np.zeros(classes)))
        answers = np.zeros((classes, classes * (len(CONFIDENCE_STEPS) + 1)))
        np.add.at(answers, (data.labels, kinds_of(even(held_out.probabilities))), votes)
        values = np.column_stack([np.empty((len(data), 0)), *signs(data, traits).values()])
        arrays = even.scale, even.bias, answers, values.mean(axis=0), values.std(axis=0)
        return cls(*(np.array(each, np.float32) for each in arrays))

    @property
    def even(self) -> Recalibration:
        return Recalibration(float(self.scale), self.bias.astype(float))

    def after(self, change: Recalibration) -> Self:
        """That of the model whose probabilities are so changed."""
        scale, bias = change.undone().then(self.even)
        return self._replace(scale=np.array(scale, np.float32), bias=bias.astype(np.float32))


def kinds_of(even: np.ndarray) -> np.ndarray:
    return even.argmax(axis=1) * (len(CONFIDENCE_STEPS) + 1) + np.digitize(
        even.max(axis=1), CONFIDENCE_STEPS
    )


def signs(data: Dataset, traits: Traits | None) -> dict[str, np.ndarray]:
    """The values `[n, d]` of the suspects that need no label. NaN stands for what is not known."""
    images, width = data.images, sum(map(len, STATISTICS.values()))
    facts = images.facts if isinstance(images, Images) else None
    measured = np.full((len(data), width), np.nan) if facts is None else facts["statistics"]
    found = {name: measured[:, places] for name, places in STATISTICS.items()}
    if traits and data.vectors is not None:
        found |= {f"trait:{at}": each[:, None] for at, each in enumerate(traits(data.vectors).T)}
    return found


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.astype(float) + 1e-45)
