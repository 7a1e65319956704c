"""The parts that are common at the frame's edge."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from causal_jax.bases.part_maps import PartMaps
from causal_jax.data.record import Dataset
from causal_jax.suspects.pasting import COVER, paste
from causal_jax.suspects.protocol import Context, Suspect, Swap
from causal_jax.suspects.region import Region, lacking, unstable_parts

IN_BETWEEN, BLURRED = (0.4, 0.9), 0.12
"""The `Parts.edge` of those that are neither object nor background, and the most they cover."""
UNEVEN = 0.35
"""The most that `Parts.edge` deviates among the parts of a background, which can lie anywhere."""


class Background(Region):
    """It is examined both whole and as its unstable parts. Either way, all of it is hidden."""

    name = "background"
    is_a_question = True

    def __init__(self, maps: PartMaps, chosen: Iterable[int]) -> None:
        super().__init__(maps, chosen)
        self.hides = tuple(np.flatnonzero(maps.background & maps.pooled).tolist())
        self.tells_the_class = self.may_be_the_cause = _holds_the_object(maps)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        assert context.parts is not None
        if not context.parts.background.any():
            raise lacking("these images have no central object, and so no background to presume")
        return cls(context.parts, np.flatnonzero(context.parts.background))

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        if (maps := context.parts) is None or not maps.background.any():
            return
        unstable = maps.background & (not context.foreign and unstable_parts(context))
        if 0 < unstable.sum() < maps.background.sum():
            yield cls(maps, np.flatnonzero(unstable))
        yield cls.named(cls.name, context)

    @classmethod
    def subject(cls, name: str) -> str:
        return "the background"

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 5

    def swap(self, data: Dataset) -> Swap | None:
        if (images := data.images) is None:
            return None
        objects = ~self.maps.background[self.maps.of(data)]
        cover = objects.mean(axis=(1, 2))

        def composite(row: int, donor: int) -> np.ndarray:
            own, other = images[np.array([row, donor])]
            return paste(own, objects[row], other, objects[donor])

        return Swap((cover >= COVER[0]) & (cover <= COVER[1]), composite)


def _holds_the_object(maps: PartMaps) -> bool:
    """Whether some of the object passes for background, as hair or a large lesion does."""
    edge, area = maps.parts.edge, maps.parts.area
    spread = np.sqrt(np.cov(edge, aweights=area * maps.background + 1e-9, bias=True))
    return bool(area[np.digitize(edge, IN_BETWEEN) == 1].sum() > BLURRED or spread > UNEVEN)
