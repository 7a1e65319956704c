"""Stage II: fit a head, score the segments by it, and retrain on any of them (Algorithm 1)."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from causal_jax import pns
from causal_jax.algorithms.segment_pns.masked import MaskedHead
from causal_jax.algorithms.segment_pns.representation import Representation
from causal_jax.errors import DivergedError
from causal_jax.segments import Segments
from causal_jax.training.cohort import Search
from causal_jax.training.fitted import Fitted
from causal_jax.training.log import Log
from causal_jax.training.loop import train_together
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

    @property
    def balanced(self) -> bool:
        """Whether the scores weigh the classes equally."""
        return False

    def retrain(self, subsets: Sequence[Chosen]) -> Sequence[Fitted]:
        """A whole classifier for each subset (eq. 33)."""
        masks: list[Any] = [self.segments.masks[list(subset)].any(axis=0) for subset in subsets]
        methods = [dataclasses.replace(self.method, mask=mask) for mask in masks]
        names = self.segments.names
        logs = [self.log.of(segments=[names[at] for at in sorted(some)]) for some in subsets]
        search = Search(methods, self.representation.sources, self.seed, logs=logs)
        [runs] = train_together([search], self.setup)
        fitted, base = [], self.representation.network
        for run in runs:
            if isinstance(run, DivergedError):
                raise run
            chosen, last = (base.with_layers(head=n.head) for n in (run.network, run.last.network))
            fitted.append(Fitted(chosen, Model(last), run.validation, run.history))
        return fitted

    def each_alone(self) -> Sequence[Fitted]:
        """For each segment, a classifier that reads no other."""
        return self.retrain([[segment] for segment in range(len(self.segments))])

    @functools.cached_property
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

    def _scored(self, errors: bool) -> pns.Scores:
        data = self.representation.sources.validation
        return pns.estimate(
            jax.random.key(self.seed),
            self.on_all.network.head.as_head(),
            data.inputs,
            data.labels,
            np.array(data.domain_names)[data.domains],
            segments=self.segments,
            draws=self.draws,
            balanced=self.balanced,
            groups=data.groups,
            errors=errors,
        )

    def with_controls(self, order: Chosen, k: int) -> Fitted:
        """The classifier on the first `k` segments of `order`, and its three controls."""
        each = self.retrain(self._family(order, k))
        controls = {"all": [self.on_all], "random": each[2:], "bottom": each[1:2]}
        return dataclasses.replace(each[0], controls=controls)

    def for_each(self, order: Chosen, ks: Sequence[int]) -> list[Fitted]:
        """`with_controls` at each of `ks`, for a caller that reads every control."""
        return [self.with_controls(order, k) for k in ks]

    def _family(self, order: Chosen, k: int) -> list[Chosen]:
        return [order[:k], order[-k:], *self._random_subsets(k)]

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

    `cues` makes heads on each source's own cues, for the report alone. If the choice is not
    `applied`, the network is one that reads all the features.
    """

    heads: Heads
    ranking: str
    agreement_weight: float
    order: tuple[int, ...]
    k: int
    cues: Callable[[], Heads | None]
    applied: bool = True

    @property
    def kept(self) -> list[int]:
        return list(self.order[: self.k])

    def given_up_for(self, other: Fitted) -> "OnSegments":
        """The same scores and choice, with `other` as the classifier."""
        taken = ("network", "last", "validation", "is_balanced_head")
        return dataclasses.replace(self, **{n: getattr(other, n) for n in taken}, applied=False)
