"""What the suspects that are made of parts share."""

from collections.abc import Iterable

import numpy as np

from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import SMALLEST_GRID
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.suspects.instability import discoveries, interaction
from causal_jax.suspects.protocol import Context, Suspect


class Region(Suspect):
    """Its values are the roots of its parts' areas, as fractions of those and the background.

    How much of the frame the object takes up is thereby left out, as it may be a true cause.
    """

    kind = "parts"
    needs = (
        f"images, and a backbone that cuts them into {SMALLEST_GRID} × {SMALLEST_GRID} patches or "
        "more"
    )
    needs_parts = True

    def __init__(self, maps: PartMaps, chosen: Iterable[int]) -> None:
        self.maps, self.parts = maps, tuple(sorted(map(int, chosen)))
        self.hides = self.parts if maps.pooled else ()
        self.among = np.isin(np.arange(maps.count), self.parts) | maps.background
        self.among |= not maps.background.any()

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [cls.name] * context.can_have_parts

    def values(self, data: Dataset) -> np.ndarray:
        areas = self.maps.areas(data)
        whole = areas[:, self.among].sum(axis=1, keepdims=True)
        return np.sqrt(areas[:, list(self.parts)] / whole.clip(1e-9))


def unstable_parts(context: Context) -> np.ndarray:
    """`[parts]`, those whose link to the class differs between the sources."""
    assert context.parts is not None
    return discoveries(interaction(np.sqrt(context.parts.areas(context.data)), context.data))


def lacking(cause: str) -> InputError:
    """The error for a name that stands for no part of these images."""
    return InputError(
        f"{cause}; fit without --ignore, look at the parts in the report, and name some, as in "
        "--ignore part:7"
    )
