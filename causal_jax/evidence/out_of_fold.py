"""Source examples, and a classifier's answers on them that owe nothing to having seen them."""

import dataclasses
import functools
from typing import Self

import numpy as np

from causal_jax.algorithms import linear
from causal_jax.algorithms.linear import Scaling
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal, stratified
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples
from causal_jax.suspects.expert import fit_expert
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.training import logistic

FOLDS = 5
AT_MOST = 8000
"""More examples would sharpen no interval enough to change a decision."""


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """What suspects are judged on.

    Attributes:
        context: the examples, and what is known of them.
        folds: `[n]`, the fold in which each is held out.
        given: a model's logits for them. Without any, a balanced linear head stands in for the
            model, and can be fitted again without a suspect.
    """

    context: Context
    folds: np.ndarray
    given: np.ndarray | None = None

    @classmethod
    def of(cls, context: Context, seed: int, logits: np.ndarray | None = None) -> Self:
        if len(context.data) > AT_MOST:
            rows = stratified(context.data, AT_MOST, seed)
            context = dataclasses.replace(context, data=context.data.take(rows))
            logits = None if logits is None else logits[rows]
        return cls(context, deal(context.data, FOLDS, seed), logits)

    def on(self, rows: np.ndarray) -> Self:
        """Some of the examples, with the answers that they already have."""
        context = dataclasses.replace(self.context, data=self.data.take(rows))
        return type(self)(context, self.folds[rows], self.logits[rows])

    @property
    def data(self) -> Dataset:
        return self.context.data

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return logistic.balancing_weights(self.data)

    @functools.cached_property
    def logits(self) -> np.ndarray:
        """The model's, `[n, classes]`."""
        if self.given is not None:
            return self.given
        return self._cross_fitted(np.asarray(self.data.inputs))

    @functools.cached_property
    def examples(self) -> Examples:
        return Examples.of_logits(self.data, self.logits)

    def mean(self, values: np.ndarray, rows: np.ndarray | bool = True) -> Mean:
        """Over `rows`, with the classes and the domains weighted equally."""
        return self.examples.mean(values, self.weights * rows)

    def by_source(self, values: np.ndarray) -> dict[str, Mean]:
        """The mean in each source, with its classes weighted equally."""
        each = 1 / self.data.counts()[self.data.domains, self.data.labels]
        return {
            name: self.examples.mean(values, each * (self.data.domains == domain))
            for domain, name in enumerate(self.data.domain_names)
            if (self.data.domains == domain).any()
        }

    def opinions(self, suspect: Suspect) -> np.ndarray:
        """`[folds, n, classes]`, the log-probabilities from the suspect alone in each fold."""
        data, weights = self.data, self.weights * self.trained

        def said(by: Suspect, weights: np.ndarray) -> np.ndarray:
            return fit_expert(values := by.values(data), data, weights, by.decay)(values)

        if (first := suspect.refitted(data.take(self.trained[0]))) is suspect:
            return said(suspect, weights)
        each = [first, *(suspect.refitted(data.take(rows)) for rows in self.trained[1:])]
        return np.concatenate(list(map(said, each, weights)))

    def held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """From `[folds, n, ...]`, each example's entry in the fold that did not train on it."""
        return by_fold[self.folds, np.arange(len(self.folds))]

    def logits_without(self, suspect: Suspect, opinions: np.ndarray) -> np.ndarray:
        """Those of the stand-in, fitted as it would be with the suspect removed."""
        z = np.asarray(self.data.inputs)
        if suspect.hides and self.context.parts:
            z = self.context.parts.without(suspect.hides).from_stored(z, self.data.tokens)
        return self._cross_fitted(z, None if suspect.vanishes else opinions)

    @property
    def trained(self) -> np.ndarray:
        """`[folds, n]`, the examples that each fold trains on."""
        return self.folds != np.arange(FOLDS)[:, None]

    def _cross_fitted(self, z: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
        data, z = self.data, Scaling.of(z, embedded=self.context.embedded)(z)
        weights, offsets = linear.training_terms(data, offsets)
        classes, weights = len(data.classes), weights * self.trained
        heads = logistic.fit(
            z, data.labels, classes, decay=linear.DECAY, weights=weights, offsets=offsets
        )
        return self.held_out(heads(z))
