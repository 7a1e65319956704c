"""Stage II: fit a head, score the segments by it, and retrain on any of them (Algorithm 1)."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from causal_jax import pns
from causal_jax.algorithms.segment_pns.masked import MaskedHead
from causal_jax.algorithms.segment_pns.representation import Representation
from causal_jax.segments import Segments
from causal_jax.training.fitted import Fitted
from causal_jax.training.log import Log
from causal_jax.training.loop import train
from causal_jax.training.setup import Setup
from causal_jax.training.state import Model

Chosen = Sequence[int]
RANDOM_SUBSETS = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Heads:
    """Trains heads on subsets of the segments of one representation, all alike."""

    representation: Representation
    segments: Segments
    method: MaskedHead
    setup: Setup
    seed: int
    draws: int
    log: Log
    _trained: dict[frozenset[int], Fitted] = dataclasses.field(default_factory=dict, init=False)

    def retrain(self, subsets: Sequence[Chosen]) -> list[Fitted]:
        """A whole classifier for each subset of the segments (eq. 33). None is trained twice."""
        keys = list(map(frozenset, subsets))
        if new := [key for key in dict.fromkeys(keys) if key not in self._trained]:
            masks = np.stack([self.segments.masks[list(key)].any(axis=0) for key in new])
            self._trained.update(zip(new, self._train(masks), strict=True))
        return [self._trained[key] for key in keys]

    def _train(self, masks: np.ndarray) -> Iterator[Fitted]:
        """A classifier for each mask of the features. One compiled program trains them all."""
        base, sources = self.representation.network, self.representation.sources
        for mask in masks:
            names = itertools.compress(self.segments.names, self.segments.masks @ mask)
            method = dataclasses.replace(self.method, mask=mask)
            log = self.log.of(segments=list(names))
            run = train(method, sources, self.setup, seed=self.seed, log=log)
            chosen, last = (base.with_layers(head=n.head) for n in (run.network, run.last.network))
            yield Fitted(chosen, Model(last), run.validation, run.history)

    def each_alone(self) -> Sequence[Fitted]:
        """For each segment, a classifier that reads no other."""
        return self.retrain([[segment] for segment in range(len(self.segments))])

    @property
    def on_all(self) -> Fitted:
        """The classifier that reads every segment (eq. 23)."""
        return self.retrain([range(len(self.segments))])[0]

    @functools.cached_property
    def scores(self) -> pns.Scores:
        """The segments' scores under `on_all`, on the held-out part of the sources."""
        return self._scored(errors=True)

    @functools.cached_property
    def bare_scores(self) -> pns.Scores:
        """The same without their errors, which only a report needs."""
        return self._scored(errors=False)

    def _scored(self, *, errors: bool) -> pns.Scores:
        data = self.representation.sources.validation
        return pns.estimate(
            jax.random.key(self.seed),
            self.on_all.network.head.as_head(),
            data.inputs,
            data.labels,
            np.array(data.domain_names)[data.domains],
            segments=self.segments,
            draws=self.draws,
            groups=data.groups,
            errors=errors,
            **self._scoring_options(),
        )

    def _scoring_options(self) -> dict[str, Any]:
        """The additive estimator's program has the same shapes for any number of examples."""
        return {"method": "additive"}

    def for_each(self, order: Chosen, ks: Sequence[int]) -> list[Fitted]:
        """For each k, the classifier on the first k segments of `order`, with its controls."""
        families = [[order[:k], order[-k:], *self._random_subsets(k)] for k in ks]
        self.retrain([subset for family in families for subset in family])
        return [
            dataclasses.replace(
                top, controls={"all": [self.on_all], "random": rest, "bottom": [last]}
            )
            for top, last, *rest in map(self.retrain, families)
        ]

    def _random_subsets(self, k: int) -> list[Chosen]:
        """Drawn without regard to the scores, and distinct where there are enough."""
        rng, count = np.random.default_rng([self.seed, k]), len(self.segments)
        subsets: dict[Chosen, None] = {}
        while len(subsets) < min(RANDOM_SUBSETS, math.comb(count, k)):
            subsets[tuple(sorted(rng.choice(count, k, replace=False)))] = None
        return list(itertools.islice(itertools.cycle(subsets), RANDOM_SUBSETS))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OnSegments(Fitted):
    """A classifier on the first `k` segments of `order`, which runs from best to worst.

    If the choice is not `applied`, the network is one that reads all the features.
    """

    heads: Heads
    ranking: str
    agreement_weight: float
    order: tuple[int, ...]
    k: int
    applied: bool = True

    @property
    def kept(self) -> list[int]:
        return list(self.order[: self.k])

    def given_up_for(self, other: Fitted) -> "OnSegments":
        """The same scores and choice, with `other` as the classifier."""
        taken = ("network", "last", "validation", "is_balanced_head")
        return dataclasses.replace(self, **{n: getattr(other, n) for n in taken}, applied=False)
