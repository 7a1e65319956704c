"""A third stage for segment PNS: the encoder learns from the labels, through the kept segments."""

import dataclasses

import jax

from causal_jax.algorithms import Batch, GradientMethod, State, Terms
from causal_jax.algorithms.erm import ViewsERM
from causal_jax.algorithms.segment_pns.heads import Heads, OnSegments
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.settings import setting, times
from causal_jax.training.setup import Setup
from causal_jax.training.trials import train_in
from causal_jax.training.workspace import Workspace


class KeptSegmentsERM(GradientMethod):
    """ERM that goes on from a trained network, whose head reads only the features that it did."""

    def step(self, state: State, batch: Batch, key: jax.Array) -> tuple[State, Terms]:
        reads = state.model.network.head.layers[0].kernel[...].any(axis=1, keepdims=True)
        state, terms = super().step(state, batch, key)
        first = state.model.network.head.layers[0]
        first.kernel[...] = first.kernel[...] * reads
        return state, terms


class KeptSegmentsViewsERM(KeptSegmentsERM, ViewsERM):
    """The same, on random views, so that the encoder keeps ignoring what they change."""


class TunedPNS(SegmentPNS):
    """`SegmentPNS`, and then as many steps again on its encoder and head together.

    Each control is tuned in the same way. Of the random ones, only the first is kept.

    Attributes:
        tuning_rate: the learning rate of those steps, as a multiple of `learning_rate`.
    """

    tuning_rate: float = setting(3.0, times(0.3, 3))
    takes = "images"
    loops = 5

    def check(self, name: str, sources: int, images: bool) -> None:
        Method.check(self, name, sources, images)
        super().check(name, sources, images)

    def steps_taken(self, setup: Setup) -> dict[str, int]:
        return super().steps_taken(setup) | {"tuning": setup.steps}

    def fit(self, workspace: Workspace) -> OnSegments:
        selected = super().fit(workspace)
        tuned = self._tuned(selected, selected.heads, workspace)
        return dataclasses.replace(selected, **vars(tuned))

    def with_controls(self, fitted: Fitted, workspace: Workspace) -> Fitted:
        assert isinstance(fitted, OnSegments)
        controls = {
            name: [self._tuned(first, fitted.heads, workspace.labelled(control=name))]
            for name, (first, *_) in super().with_controls(fitted, workspace).controls.items()
        }
        return dataclasses.replace(fitted, controls=controls)

    def _tuned(self, start: Fitted, heads: Heads, workspace: Workspace) -> Fitted:
        on_views = heads.representation.generator is not None
        shared = {name: getattr(self, name) for name in ("weight_decay", "cosine", "warp", "swad")}
        method = (KeptSegmentsViewsERM() if on_views else KeptSegmentsERM()).with_settings(
            shared | {"learning_rate": self.tuning_rate * self.learning_rate}, strict=False
        )
        return train_in(workspace.labelled(stage="tuning"), method, start.network)
