"""Source examples, and a classifier's answers on them that owe nothing to having seen them."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from causal_jax.algorithms import linear
from causal_jax.algorithms.linear import Scaling
from causal_jax.audit.estimates import Mean, units_of
from causal_jax.audit.suspects import Cut, Suspect
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal, stratified
from causal_jax.training import logistic

FOLDS = 5
AT_MOST = 8000
"""More examples would sharpen no interval enough to change a decision."""


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """What shortcuts are judged on.

    Attributes:
        data: the examples.
        folds: `[n]`, the fold in which each is held out.
        given: a model's logits for them. Without any, a balanced linear head stands in for the
            model, and can be fitted again without a suspect.
        embedded: whether the inputs are a backbone's features.
        cut: the parts, if there are any.
        foreign: whether the model is someone else's, of which only the answers are known.
    """

    data: Dataset
    folds: np.ndarray
    given: np.ndarray | None = None
    embedded: bool = False
    cut: Cut | None = None
    foreign: bool = False

    @classmethod
    def of(
        cls,
        data: Dataset,
        seed: int,
        *,
        logits: np.ndarray | None = None,
        embedded: bool = False,
        cut: Cut | None = None,
        at_most: int = AT_MOST,
    ) -> Self:
        if len(data) > at_most:
            rows = stratified(data, at_most, seed)
            data, logits = data.take(rows), None if logits is None else logits[rows]
        return cls(data, deal(data, FOLDS, seed), logits, embedded, cut)

    def on(self, rows: np.ndarray) -> Self:
        """Some of the examples, with the answers that they already have."""
        some: Any = {
            "data": self.data.take(rows),
            "folds": self.folds[rows],
            "given": self.logits[rows],
        }
        return dataclasses.replace(self, **some)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return logistic.balancing_weights(self.data)

    @functools.cached_property
    def logits(self) -> np.ndarray:
        """The model's, `[n, classes]`."""
        return (
            self._cross_fitted(np.asarray(self.data.inputs)) if self.given is None else self.given
        )

    @property
    def right(self) -> np.ndarray:
        return self.logits.argmax(axis=1) == self.data.labels

    @functools.cached_property
    def _units(self) -> np.ndarray | None:
        return units_of(self.data)

    def mean(self, values: np.ndarray, rows: np.ndarray | bool = True) -> Mean:
        """Over `rows`, with the classes and the domains weighted equally."""
        return Mean.of(values, self.weights * rows, self._units)

    def by_source(self, values: np.ndarray) -> dict[str, Mean]:
        """The mean in each source, with its classes weighted equally."""
        each = 1 / self.data.counts()[self.data.domains, self.data.labels]
        return {
            name: Mean.of(values, each * (self.data.domains == domain), self._units)
            for domain, name in enumerate(self.data.domain_names)
            if (self.data.domains == domain).any()
        }

    def opinions(self, suspect: Suspect) -> np.ndarray:
        """`[folds, n, classes]`, the log-probabilities from the suspect alone in each fold."""
        data, weights = self.data, self.weights * self.trained
        if suspect.learn is None:
            return suspect.judge(values := suspect.measure(data), data, weights)(values)
        each = [suspect.learn(data.take(rows))(data) for rows in self.trained]
        pairs = zip(each, weights, strict=True)
        return np.concatenate([suspect.judge(values, data, w)(values) for values, w in pairs])

    def held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """From `[folds, n, ...]`, each example's entry in the fold that did not train on it."""
        return by_fold[self.folds, np.arange(len(self.folds))]

    def logits_without(self, suspect: Suspect, opinions: np.ndarray) -> np.ndarray:
        """Those of the stand-in, fitted as it would be with the suspect removed."""
        z = np.asarray(self.data.inputs)
        if suspect.hides and self.cut:
            z = self.cut.without(suspect.hides).from_stored(z, self.data.tokens)
        return self._cross_fitted(z, None if suspect.vanishes else opinions)

    @property
    def trained(self) -> np.ndarray:
        """`[folds, n]`, the examples that each fold trains on."""
        return self.folds != np.arange(FOLDS)[:, None]

    def _cross_fitted(self, z: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
        data, z = self.data, Scaling.of(z, embedded=self.embedded)(z)
        weights, offsets = linear.training_terms(data, offsets)
        options = {"decay": linear.DECAY, "weights": weights * self.trained, "offsets": offsets}
        return self.held_out(logistic.fit(z, data.labels, len(data.classes), **options)(z))  # type: ignore[arg-type]
