"""What the loop remembers of one run: its history, the weights it keeps, and whether it failed."""

import dataclasses
from typing import Any

import numpy as np

from causal_jax.errors import DivergedError
from causal_jax.training.selection import History, Kept


@dataclasses.dataclass
class RunRecord:
    """A run in progress."""

    history: History = dataclasses.field(default_factory=list)
    terms: dict[str, float] = dataclasses.field(default_factory=dict)
    first_loss: float | None = None
    failure: str | None = None
    kept: Kept = dataclasses.field(default_factory=dict)

    def watch(self, step: int, terms: dict[str, np.ndarray], divergence: float) -> None:
        """Takes in the loss terms of the steps from `step` on, and notes the first bad one."""
        if self.failure:
            return
        if self.first_loss is None:
            self.first_loss = float(np.nansum([abs(values[0]) for values in terms.values()]))
        values = np.stack(list(terms.values()), axis=1)
        bad = np.argwhere(~(np.abs(values) < divergence * max(1.0, self.first_loss)))
        if len(bad):
            offset, term = bad[0]
            self.fail(
                step + offset + 1, f"the {list(terms)[term]} term became {values[offset, term]:.3g}"
            )
        self.terms = {name: float(series.mean()) for name, series in terms.items()}

    def fail(self, step: int, cause: str) -> None:
        self.failure = self.failure or f"training diverged at step {step}: {cause}"

    def error(self, kept_in: object) -> DivergedError:
        where = f" The last good checkpoint is in {kept_in}" if kept_in else ""
        return DivergedError(
            f"{self.failure}. Lower the learning rate or that term's weight.{where}"
        )

    def progress(self) -> dict[str, Any]:
        """Everything but the arrays."""
        return {name: value for name, value in vars(self).items() if name != "kept"}
