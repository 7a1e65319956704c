"""The sources, budget and checkpoints that a method is given to fit on."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.training.checkpoints import Store
from causal_jax.training.log import Log
from causal_jax.training.setup import Setup
from causal_jax.training.state import Observer

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True, eq=False)
class Workspace:
    """The sources of one split and seed, and the stages that methods have finished on them."""

    sources: Sources
    setup: Setup
    seed: int = 0
    checkpoints: Store | None = None
    log: Log = dataclasses.field(default_factory=Log)
    observer: Observer | None = None
    _finished: dict[Hashable, Any] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def held_out(self) -> Dataset:
        """The examples that validate a classifier and score its segments."""
        return self.sources.validation.at_most(self.setup.validate_on)

    def once(self, key: Hashable, stage: Callable[[], Value]) -> Value:
        """The result of `stage`, shared by all that ask with the same key."""
        if key not in self._finished:
            self._finished[key] = stage()
        return self._finished[key]

    def on(self, sources: Sources, **labels: Any) -> "Workspace":
        """A fresh workspace for other sources. `labels` tell its runs apart in the log."""
        return Workspace(sources, self.setup, self.seed, self.checkpoints, self.log.of(**labels))

    def labelled(self, **labels: Any) -> "Workspace":
        """This workspace, with more labels in the log."""
        return dataclasses.replace(self, log=self.log.of(**labels))
