"""The records of a change from one model to another."""

from causal_jax.evidence.records import Estimate, Record

WHOLE = "the whole network"


class Line(Record, frozen=True):
    """Each run's `accuracy` on some examples, and each later run's `change` from the first."""

    name: str
    examples: int
    accuracy: list[Estimate]
    change: list[Estimate]

    @property
    def cells(self) -> list[str]:
        cells = [self.name, f"{self.examples:,}", f"{100 * self.accuracy[0].value:.1f}"]
        for rate, gap in zip(self.accuracy[1:], self.change, strict=True):
            change = f"{100 * gap.value:+z.1f} [{100 * gap.low:+z.1f}, {100 * gap.high:+z.1f}]"
            cells += [f"{100 * rate.value:.1f}", change]
        return cells


class Repair(Record, frozen=True, kw_only=True):
    """What `repair` did.

    Attributes:
        removed, swapped: the suspects, and those of them that were exchanged in pixels.
        trained: `the last layer`, `the whole network` or `nothing`, on so many `examples`.
        runtime, gap: what loaded the result, and how far its scores were from the intended ones.
        lines: the original beside the result, as `compare` gives them.
        gain: the line that shows that it helped, if any does.
        file: the result's name in the run's `model` folder, if it is a file.
        undone: why the result was thrown away and the original's weights handed back, if so.
    """

    removed: list[str]
    swapped: list[str]
    trained: str
    examples: int
    runtime: str
    gap: float
    lines: list[Line]
    helped: bool
    gain: Line | None
    undone: str | None = None
    file: str | None = None
