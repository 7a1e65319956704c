"""The clusters of patches that are common at the frame's edge; and the rest, the object."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy import ndimage

from causal_jax._internal import storage
from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import SMALLEST_GRID
from causal_jax.data.made_images import pixels_at
from causal_jax.data.record import Dataset
from causal_jax.suspects.pasting import paste
from causal_jax.suspects.protocol import Context, NotHere, Removal, Suspect, Swap

NEEDS_PATCHES = (
    f"images, and a backbone that cuts them into {SMALLEST_GRID} × {SMALLEST_GRID} patches or more"
)

COVER = 0.02, 0.6
"""The least and the most of the frame that an object may take up, to be moved."""

SCENERIES = 16
"""The kinds of background that its clusters are merged into."""


class Background(Suspect):
    """Its values are the roots of each kind of scenery's share of the background.

    How much of the frame the object takes up is thereby left out, as it may be a true cause.
    """

    name = "background"
    kind = "parts"
    needs = NEEDS_PATCHES
    reads = ("parts",)
    plainness = 2.0
    removed_unasked = True
    reason = None

    def __init__(self, maps: PartMaps, chosen: np.ndarray, name: str = "background") -> None:
        from scipy.cluster import hierarchy

        self.name, self.maps, self.chosen = name, maps, chosen
        centres, kinds = np.asarray(maps.parts.centres)[chosen], np.zeros(1, int)
        if len(centres) > 1:
            kinds = hierarchy.fcluster(hierarchy.ward(centres), SCENERIES, "maxclust")
        self.merged = (kinds[:, None] == np.unique(kinds)).astype(np.float32)

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text.lower() if text.lower() in ("background", "object") else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return ["background", "object"] * context.can_have_parts

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        assert context.parts is not None
        if not (background := context.parts.parts.background).any():
            raise NotHere(
                "these images have no central object, and so no background to presume; fit "
                "without --ignore, and name a part that the report shows, as in --ignore part:7"
            )
        return cls(context.parts, background if name == "background" else ~background, name)

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        if context.parts and context.parts.parts.background.any():
            yield cls.named("background", context)

    @classmethod
    def subject(cls, name: str) -> str:
        return f"the {name}"

    def values(self, data: Dataset) -> np.ndarray:
        areas = self.maps.areas(data)[:, self.chosen] @ self.merged
        return np.sqrt(areas / areas.sum(axis=1, keepdims=True).clip(1e-9))

    def masks(self, data: Dataset) -> np.ndarray:
        """A lone patch goes with its neighbours."""
        inside = self.chosen[self.maps.of(data)].astype(np.float32)
        return ndimage.gaussian_filter(inside, (0, 0.6, 0.6)) > 0.5

    def swap(self, data: Dataset) -> Swap | None:
        if (images := data.images) is None:
            return None
        cover = (rest := ~self.masks(data)).mean(axis=(1, 2))

        def composite(row: int, donor: int) -> np.ndarray:
            return paste(pixels_at(images, row), rest[row], pixels_at(images, donor), rest[donor])

        recipe = storage.digest(self.maps.parts.centres, self.chosen)
        return Swap((cover >= COVER[0]) & (cover <= COVER[1]), composite, recipe=recipe)

    def removal(self) -> Removal:
        return Removal(self.values, tuple(np.flatnonzero(self.chosen & self.maps.pooled).tolist()))
