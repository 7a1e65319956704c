"""Segment PNS for real data: classes weighted equally, and shortcuts removed. `fit` uses it."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from causal_jax._internal import cells
from causal_jax.algorithms.linear import BalancedLinear, balanced_accuracy
from causal_jax.algorithms.segment_pns import representation
from causal_jax.algorithms.segment_pns.heads import Heads, OnSegments
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.algorithms.segment_pns.representation import Representation
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.models import Classifier
from causal_jax.training import logistic
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.setup import Setup
from causal_jax.training.state import Model
from causal_jax.training.workspace import Workspace

MAX_SPREAD_RATIO = 5.0
"""Columns of given features whose spreads differ from the median this much are in other units."""
MARGIN = 0.02
"""The balanced source accuracy that the kept segments may lose to a head on all features. A smaller
gap is mostly noise, and says nothing of a new domain."""
MIN_TAUGHT, TAUGHT_PER_FEATURE = 20_000, 1000
"""A head on a few directions gains nothing from more examples. Its controls get the same ones."""
MAX_CELLS = 64
"""With more (domain, class) cells, weighing them equally in the scores would take too long."""


class LogisticHeads(Heads):
    """Logistic heads with every class and domain weighted equally."""

    @functools.cached_property
    def _taught(self) -> Dataset:
        data = self.representation.sources.train
        most = max(MIN_TAUGHT, TAUGHT_PER_FEATURE * data.inputs.shape[1])
        return data.take(stratified(data, most, self.seed))

    def _train(self, masks: np.ndarray) -> Iterator[Fitted]:
        data, held_out = self._taught, self.representation.sources.validation
        found = logistic.fit(
            data.inputs,  # type: ignore[arg-type]
            data.labels,
            len(data.classes),
            decay=self.method.weight_decay,
            weights=logistic.balancing_weights(data.labels, data.domains),
            reads=masks,
        )
        for kernel, bias in zip(*found, strict=True):
            network = self.representation.network.with_layers(head=Classifier.linear(kernel, bias))
            accuracy = balanced_accuracy(cells.product(held_out.inputs, kernel) + bias, held_out)
            yield Fitted(network, Model(network), accuracy)

    def _scoring_options(self) -> dict[str, Any]:
        return {}


class BalancedHeads(LogisticHeads):
    """Logistic heads whose segments are scored with the classes weighted equally too."""

    def _scoring_options(self) -> dict[str, Any]:
        return {"balanced": self.representation.sources.validation.counts().size <= MAX_CELLS}


class BalancedPNS(SegmentPNS):
    """`SegmentPNS` on features, with balanced heads, that never falls below a plain linear one.

    Unless `keep` gives a number, the plain head is used when there is one source, and so nothing
    to align, and when the kept segments do clearly worse than it on the sources.

    Attributes:
        remove: `auto` removes a shortcut that the audit finds safe to remove; `never` reports it.
    """

    remove: Literal["auto", "never"] = "auto"
    takes = "features"
    heads_type = BalancedHeads
    version = 3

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
        kept = dataclasses.replace(super().fit(workspace), controls={"linear": [plain]})
        good = kept.validation.mean() >= plain.validation.mean() - MARGIN
        if self.keep != "auto" or (good and len(workspace.sources.train.domain_names) > 1):
            return kept
        return kept.given_up_for(plain)

    def _represent(self, workspace: Workspace) -> Representation:
        if self.encoder == "auto" and workspace.setup.backbone is None:
            z = workspace.sources.train.inputs
            spread = workspace.once("spread", lambda: np.sqrt(cells.moments(z)[1]))
            typical = np.median(spread[spread > 0]) if spread.any() else 0
            if spread.max() > MAX_SPREAD_RATIO * typical:
                return representation.by_column(workspace, np.where(spread > 0, spread, 1))
        return super()._represent(workspace)


class PartsPNS(BalancedPNS):
    """`BalancedPNS` whose audit also cuts the images into parts, and can remove those."""

    reads_parts = True
