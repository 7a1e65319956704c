"""The parts that keep to one small place away from the middle, as a stamp does."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from causal_jax._internal.wording import listed
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import LAST, Context, Suspect
from causal_jax.suspects.region import Region, lacking

TELLING = 0.8
"""A mark that gives the class this often is worth a word, even if this model doesn't use it."""


class Mark(Region):
    name = "mark"

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        maps = context.parts
        assert maps is not None
        if not maps.marks.any():
            raise lacking("no part of these images keeps to one place in the frame, as a mark does")
        mark = cls(maps, np.flatnonzero(maps.marks))
        # A transformer's whole-image token has seen the mark. A ResNet's features are all patches.
        mark.vanishes = maps.pooled and maps.backbone.width == maps.backbone.grid[2]
        return mark

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        return [cls.named(cls.name, context)] if context.parts and context.parts.marks.any() else []

    @classmethod
    def subject(cls, name: str) -> str:
        return "a mark at a fixed place in the frame"

    @classmethod
    def caution(cls, alone: float, parts: Sequence[int]) -> str | None:
        text = (
            f"A mark at a fixed place in the frame gives the class {alone:.0%} of the time or "
            "more. This model shows no clear cost from it, but another that is trained on these "
            f"images may. It is in part {listed(parts)}."
        )
        return text if alone >= TELLING else None

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        """One that tells no more than the background away from it is just a corner of a lake.

        A transformer lets other patches see a true mark, so they may come close, but tell less.
        """
        if not (away := self.maps.background & ~self.maps.marks).any():
            return 4
        rest = Region(self.maps, np.flatnonzero(away))
        rest.among = away  # So that it can't tell whether the mark is there.
        return LAST if strength(rest) >= strength(self) else 4
