"""Source examples, and a classifier's answers on them that owe nothing to having seen them."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from causal_jax._internal import cells
from causal_jax._internal.lazy import lazy
from causal_jax.algorithms import linear
from causal_jax.algorithms.linear import Scaling
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal, stratified
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.examples import Examples, units_of
from causal_jax.rule import Rule
from causal_jax.suspects import registry
from causal_jax.suspects.expert import fit_expert, joint_expert
from causal_jax.suspects.protocol import Context, Suspect
from causal_jax.training import logistic

FOLDS = 5
TAUGHT = 8000
"""The most examples that the folds' models learn from. Every example is answered and judged."""


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """What suspects are judged on.

    Attributes:
        context: the examples, and what is known of them.
        folds: `[n]`, the fold in which each is held out.
        taught: the rows that the folds learn from.
        rule: what turns logits into answers.
        given: a model's logits for them. Without any, those of the `stand_in` serve.
        removed: the suspects that the stand-in is trained to ignore.
        has_stand_in: whether the model is of a kind that a linear head on the data can stand for.
    """

    context: Context
    folds: np.ndarray
    taught: np.ndarray
    rule: Rule = Rule()
    given: np.ndarray | None = None
    removed: tuple[Suspect, ...] = ()
    has_stand_in: bool = True
    _known: dict[Hashable, Any] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls, context: Context, seed: int, logits: np.ndarray | None = None, rule: Rule = Rule()
    ) -> Self:
        folds, taught = deal(context.data, FOLDS, seed), stratified(context.data, TAUGHT, seed)
        return cls(context, folds, taught, rule, logits, has_stand_in=logits is None)

    def on(self, rows: np.ndarray) -> Self:
        """Some of the examples, with the answers that they already have."""
        context, every = (
            dataclasses.replace(self.context, data=self.data.take(rows)),
            np.arange(len(rows)),
        )
        logits = self.stand_in if self.given is None else self.given
        return type(self)(
            context, self.folds[rows], every, self.rule, logits[rows], has_stand_in=False
        )

    def without(self, *suspects: Suspect) -> Self:
        """The same examples, answered by a stand-in that ignores these too."""
        return dataclasses.replace(self, given=None, removed=(*self.removed, *suspects))

    def _once(self, key: Hashable, work: Callable[[], Any]) -> Any:
        """What doesn't depend on the model is shared by all evidence on the same examples."""
        if key not in self._known:
            self._known[key] = work()
        return self._known[key]

    @property
    def usual(self) -> list[Suspect]:
        """The suspects that are examined unasked."""
        return self._once(("usual", self.context), lambda: registry.usual(self.context))

    @property
    def removable(self) -> list[Suspect]:
        """Those of them that may sway training unasked. A column of true groups never does."""
        return [suspect for suspect in self.usual if suspect.removed_unasked]

    @property
    def data(self) -> Dataset:
        return self.context.data

    @lazy
    def weights(self) -> np.ndarray:
        return logistic.balancing_weights(self.data)

    @staticmethod
    def weights_for(suspect: Suspect, data: Dataset) -> np.ndarray:
        """Equal domains would hide the link of a suspect that is the domain."""
        if suspect.between_sources:
            return 1 / np.bincount(data.labels)[data.labels]
        return logistic.balancing_weights(data)

    @lazy
    def logits(self) -> np.ndarray:
        """`[n, classes]`, the model's, moved so that the largest is its answer."""
        return np.log(self.rule.weighed(self.examples.probabilities) + 1e-9).astype(np.float32)

    @property
    def has_scores(self) -> bool:
        return self.examples.has_scores

    @property
    def stand_in(self) -> np.ndarray:
        """The logits of a balanced linear head, fitted in each fold as `fit` would fit it."""
        return self._once(self.removed, self._cross_fitted)

    @lazy
    def examples(self) -> Examples:
        return Examples.of_logits(
            self.data, self.stand_in if self.given is None else self.given, self.rule
        )

    def mean(self, values: np.ndarray, rows: np.ndarray | bool = True) -> Mean:
        """Over `rows`, with the classes and the domains weighted equally."""
        return self.weighted(values, self.weights * rows)

    def weighted(self, values: np.ndarray, weights: np.ndarray) -> Mean:
        """Its error counts each group once. Unlike the `examples`, it needs no model's answers."""
        return Mean.of(values, weights, self._units)

    @lazy
    def _units(self) -> np.ndarray | None:
        return units_of(self.data)

    def by_source(self, values: np.ndarray) -> dict[str, Mean]:
        """The mean in each source, with its classes weighted equally."""
        each = 1 / self.data.counts()[self.data.domains, self.data.labels]
        return {
            name: self.weighted(values, each * (self.data.domains == domain))
            for domain, name in enumerate(self.data.domain_names)
            if (self.data.domains == domain).any()
        }

    def opinions(self, suspect: Suspect) -> np.ndarray:
        """`[folds, n, classes]`, the log-probabilities from the suspect alone in each fold."""
        return self._once(suspect, lambda: self._opinions(suspect))

    def _opinions(self, suspect: Suspect) -> np.ndarray:
        taught = self.sample
        weights = self.weights_for(suspect, taught) * self.trained

        def said(by: Suspect, weights: np.ndarray) -> np.ndarray:
            values = by.values(self.data)
            return fit_expert(values[self.taught], taught, weights, by.decay)(values)

        if (first := suspect.refitted(taught.take(self.trained[0]))) is suspect:
            return said(suspect, weights)
        each = [first, *(suspect.refitted(taught.take(rows)) for rows in self.trained[1:])]
        return np.concatenate(list(map(said, each, weights)))

    def held_out(self, by_fold: np.ndarray) -> np.ndarray:
        """From `[folds, n, ...]`, each example's entry in the fold that did not train on it."""
        return by_fold[self.folds, np.arange(len(self.folds))]

    @lazy
    def sample(self) -> Dataset:
        """The examples that are `taught`."""
        return self.data if len(self.taught) == len(self.data) else self.data.take(self.taught)

    @property
    def trained(self) -> np.ndarray:
        """`[folds, taught]`, those of the `sample` that each fold trains on."""
        return self.folds[self.taught] != np.arange(FOLDS)[:, None]

    def _cross_fitted(self) -> np.ndarray:
        z: Any = self.data.inputs
        data, embedded = self.sample, self.context.embedded
        if (hidden := [part for s in self.removed for part in s.hides]) and self.context.parts:
            z = self.context.parts.without(hidden).from_stored(np.asarray(z), self.data.tokens)
        offsets, seen = None, [suspect for suspect in self.removed if not suspect.vanishes]
        if seen:
            offsets = joint_expert(seen, data, logistic.balancing_weights(data) * self.trained)(
                data
            )
        weights, offsets, multiple = linear.Objective.of(data, offsets, embedded=embedded)
        scaling, decay = Scaling.of(x := z[self.taught], embedded=embedded), linear.DECAY * multiple
        heads = logistic.fit(
            scaling(x),
            data.labels,
            len(data.classes),
            decay=decay,
            weights=weights * self.trained,
            offsets=offsets,
        )
        return self.held_out(np.hstack([heads(scaling(z[rows])) for rows in cells.blocks(z)]))
