"""Whatever tells apart a few examples that the user has put on two sides, or more."""

from typing import Self

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers.marks import read_marks
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.suspects.probe import MIN_MARKED, Probe
from causal_jax.suspects.protocol import Context, Suspect

PREFIX = "examples:"


class Marked(Suspect):
    kind = "examples"
    needs = "features, or images and a backbone"
    reads = ("traits",)
    reason = None

    def __init__(self, name: str, probe: Probe) -> None:
        self.name, self.probe = name, probe

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text if text.startswith(PREFIX) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [f"{PREFIX}FILE.csv"] * context.can_have_traits

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        (sides, strangers), labels = _sides(name, context.data), context.data.labels
        if strangers:
            warn(
                f"skipped {count(len(strangers), 'mark')} of no training example: {some(strangers)}"
            )
        if lone := [s for s in np.unique(sides[sides != ""]) if len(set(labels[sides == s])) < 2]:
            warn(
                f"the side {some(lone)} of {name.removeprefix(PREFIX)} has examples of only one "
                "class, so the class itself may be taken for the cue; mark every class on each side"
            )
        return True

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        pool = context.pool or context.data
        return cls(name, Probe.fit(pool, _sides(name, pool)[0], embedded=context.embedded))

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        return []

    @classmethod
    def subject(cls, name: str) -> str:
        return f"what tells the sides of {name.removeprefix(PREFIX)} apart"

    def values(self, data: Dataset) -> np.ndarray:
        return self.probe(data)


def _sides(name: str, data: Dataset) -> tuple[np.ndarray, list[str]]:
    file = storage.as_path(name.removeprefix(PREFIX))
    sides, strangers = read_marks(file, data)
    names, sizes = np.unique(sides[sides != ""], return_counts=True)
    if len(names) < 2 or sizes.min() < MIN_MARKED:
        found = some(
            f"{count(int(n), 'example')} of {s}" for s, n in zip(names, sizes, strict=True)
        )
        raise InputError(
            f"{file} marks {found or 'no example'} in the sources' training data; mark about ten "
            "for each of two sides, with every class on both, and none from a test split or a "
            "target"
        )
    return sides, strangers
