"""Judging a suspect by whether it sways a model's answers, among examples of one class.

That needs nothing of the data but the model's mistakes, so it works on a test set in which the
shortcut no longer goes with the class.
"""

import dataclasses

import numpy as np
from scipy.special import log_softmax

from causal_jax._internal.lazy import lazy
from causal_jax.evidence.cases import COST, Case
from causal_jax.suspects.instability import SMALLEST_CELL
from causal_jax.training import logistic

UNRELATED = 0.1
"""A suspect with a weaker link than this says nothing of the class in the audited examples."""


@dataclasses.dataclass(frozen=True, eq=False)
class AnswerCase(Case):
    """A case in which the suspect `says` what it pushes the model towards."""

    @lazy
    def says(self) -> np.ndarray:
        evidence, data = self.evidence, self.evidence.data
        classes, answers = len(data.classes), evidence.examples.answers
        values = self.suspect.values(data)
        values = values - evidence.weights @ values
        values = values / (np.sqrt(evidence.weights @ np.square(values).sum(axis=1)) + 1e-12)
        usual = np.full((classes, classes), 0.5)
        np.add.at(usual, (data.labels, answers), 1)
        taught = evidence.taught
        found = logistic.fit(
            values[taught],
            answers[taught],
            classes,
            decay=self.suspect.decay,
            weights=logistic.balancing_weights(evidence.sample) * evidence.trained,
            offsets=np.log(usual)[data.labels[taught]],
        )
        return evidence.held_out(log_softmax(found._replace(bias=0 * found.bias)(values), axis=-1))

    @property
    def chance(self) -> float:
        return 1 / len(self.evidence.data.classes)

    @property
    def strength(self) -> float:
        return self.cost.value

    @property
    def instability(self) -> None:  # type: ignore[override]
        return None

    @lazy
    def stands(self) -> bool:
        """Answers move with any true cause, so one that may be that is only a question.

        It can't be, if it says nothing of the class in these examples.
        """
        if not self.suspect.tells_the_class:
            return True
        return Case(self.suspect, self.evidence).link[0] < UNRELATED

    @property
    def is_cleared(self) -> bool:
        return not self.is_measured or self.cost.difference().high < COST

    @property
    def p(self) -> float:
        both_sides = min(self.conflicts.sum(), (~self.conflicts).sum()) >= SMALLEST_CELL
        # The direction was fitted to these same errors, so the test has two sides.
        return 2 * self.cost.p_above() if both_sides and self.cost.value >= COST else 1.0
