"""Segment PNS for real data: classes weighted equally, and shortcuts removed. `fit` uses it."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from causal_jax._internal import cells
from causal_jax.algorithms.linear import BalancedLinear, balanced_accuracy
from causal_jax.algorithms.segment_pns import representation
from causal_jax.algorithms.segment_pns.heads import Chosen, Heads, OnSegments
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.algorithms.segment_pns.representation import Representation
from causal_jax.models import Classifier
from causal_jax.training import logistic
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.setup import Setup
from causal_jax.training.state import Model
from causal_jax.training.workspace import Workspace

UNEVEN = 5.0
"""Columns of given features whose spreads differ from the median this much are in other units."""
MARGIN = 0.02
"""The balanced source accuracy that the kept segments may lose to a head on all features. A smaller
gap is mostly noise, and says nothing of a new domain."""
CELLS = 64
"""With more (domain, class) cells, weighing them equally in the scores would take too long."""


class LogisticHeads(Heads):
    """Logistic heads with every class and domain weighted equally."""

    def retrain(self, subsets: Sequence[Chosen]) -> Sequence[Fitted]:
        """They are solved together, and each only once."""
        self._solve(subsets)
        return [self._known[frozenset(subset)] for subset in subsets]

    def for_each(self, order: Chosen, ks: Sequence[int]) -> list[Fitted]:
        self._solve([subset for k in ks for subset in self._family(order, k)])
        return super().for_each(order, ks)

    @functools.cached_property
    def _known(self) -> dict[frozenset[int], Fitted]:
        return {}

    def _solve(self, subsets: Sequence[Chosen]) -> None:
        if new := [key for key in dict.fromkeys(map(frozenset, subsets)) if key not in self._known]:
            self._known.update(zip(new, self._on(new), strict=True))

    def _on(self, subsets: Sequence[frozenset[int]]) -> Iterator[Fitted]:
        data, held_out = self.representation.sources.train, self.representation.sources.validation
        reads = np.stack([self.segments.masks[list(subset)].any(axis=0) for subset in subsets])
        read, x, classes = reads.any(axis=0), np.asarray(data.inputs), len(data.classes)
        found = logistic.fit(
            x if read.all() else np.compress(read, x, 1),
            data.labels,
            classes,
            decay=self.method.weight_decay,
            weights=logistic.balancing_weights(data.labels, data.domains),
            reads=reads[:, read],
        )
        for narrow, bias in zip(*found, strict=True):
            (kernel := np.zeros((x.shape[1], classes), "f4"))[read] = narrow
            network = self.representation.network.with_layers(head=Classifier.linear(kernel, bias))
            accuracy = balanced_accuracy(np.asarray(held_out.inputs) @ kernel + bias, held_out)
            yield Fitted(network, Model(network), accuracy)


class BalancedHeads(LogisticHeads):
    """The same, with scores that weigh the classes equally too."""

    @property
    def balanced(self) -> bool:
        return self.representation.sources.validation.counts().size <= CELLS


class BalancedPNS(SegmentPNS):
    """`SegmentPNS` on features, with balanced heads, that never falls below a plain linear one.

    With one source there is nothing to align, and the linear head is kept. So it is if the kept
    segments do clearly worse on the sources, unless `keep` asks for them.

    Attributes:
        remove: `auto` removes a shortcut that passes all three tests, and `never` only reports it.
    """

    remove: Literal["auto", "never"] = "auto"
    takes = "features"
    heads_type = BalancedHeads
    version = 2

    def check(self, name: str, sources: int, images: bool) -> None:
        Method.check(self, name, sources, images)
        super().check(name, sources, images)

    @property
    def removes(self) -> bool:
        return self.remove == "auto"

    @property
    def is_solved(self) -> bool:
        return self.encoder == "auto"

    def is_worth_tuning(self, sources: int) -> bool:
        return sources > 1 or self.keep != "auto"

    def unused(self, images: bool) -> tuple[str, ...]:
        return (*super().unused(images), "head_steps", "head_learning_rate", "swad")

    def steps_taken(self, setup: Setup) -> dict[str, int]:
        return {stage: n for stage, n in super().steps_taken(setup).items() if stage != "head"}

    def fit(self, workspace: Workspace) -> OnSegments:
        plain = BalancedLinear().fit(workspace)
        kept = super().fit(workspace)
        kept = dataclasses.replace(kept, controls={**kept.controls, "linear": [plain]})
        good = kept.validation.mean() >= plain.validation.mean() - MARGIN
        if self.keep != "auto" or (good and len(workspace.sources.train.domain_names) > 1):
            return kept
        return kept.given_up_for(plain)

    def _represent(self, workspace: Workspace) -> Representation:
        if self.encoder == "auto" and workspace.setup.backbone is None:
            z = workspace.sources.train.inputs
            spread = workspace.once("spread", lambda: np.sqrt(cells.moments(z)[1]))
            typical = np.median(spread[spread > 0]) if spread.any() else 0
            if spread.max() > UNEVEN * typical:
                return representation.by_column(workspace, np.where(spread > 0, spread, 1))
        return super()._represent(workspace)


class PartsPNS(BalancedPNS):
    """`BalancedPNS` whose audit also cuts the images into parts, and can remove those."""

    reads_parts = True
