"""How images of more than eight bits become eight: chosen in training, and the same ever after."""

from typing import NamedTuple, Self

import numpy as np

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.high_depth import Levels
from causal_jax.data.images import Images
from causal_jax.errors import InputError

EIGHT_BITS = (0.0, 0.0)
"""In place of a type's range, for an image that needs no conversion."""
STRETCH_BELOW = 0.25
"""Deep images that use less than this share of their type's range are stretched."""


class Depth(NamedTuple):
    """The images that a model was fitted on, and how they were read.

    Attributes:
        levels: the window that all deep images were stretched to. With none, each is read by the
            range of its own type.
        types: the ranges of their types.
        dimmest: how far up the window the brightest value of the darkest deep image lay.
    """

    levels: Levels | None = None
    types: tuple[Levels, ...] = (EIGHT_BITS,)
    dimmest: float = 1.0

    @classmethod
    def of(cls, facts: np.ndarray, levels: Levels | None) -> Self:
        """From the `FACTS` of training images that were read at these `levels`."""
        types = tuple((low, high) for low, high in np.unique(facts["type"], axis=0).tolist())
        return cls(levels, types, float(_heights(_deep(facts), levels).min(initial=1)))

    def refuse_others(self, images: Images) -> None:
        """Stops at images that would not look to the model as its training images did."""
        assert images.facts is not None
        for low, high in np.unique(images.facts["type"], axis=0).tolist():
            rows = np.flatnonzero((images.facts["type"] == (low, high)).all(axis=1))
            if len(rows := rows[self._misread(images.facts[rows], (low, high))]):
                names = some((images.files[row] for row in rows), 2)
                raise InputError(
                    f"{count(len(rows), 'image')} ({names}) would be misread: "
                    f"{self._contrast(images.facts[rows])}"
                )

    def _misread(self, facts: np.ndarray, kind: Levels) -> np.ndarray:
        if kind == EIGHT_BITS:
            return np.full(len(facts), self.levels is not None and kind not in self.types)
        heights = _heights(facts, self.levels)
        if self.levels is None and kind not in self.types:
            return (heights != 0) & ((heights <= STRETCH_BELOW) | (heights > 1))
        # One image may well be dark or bright. Most of them are not, unless their scale differs.
        lowest = min(STRETCH_BELOW, self.dimmest / 2, self.dimmest)
        return np.full(len(facts), not lowest <= np.median(heights) <= 1 / STRETCH_BELOW)

    def _contrast(self, facts: np.ndarray) -> str:
        theirs = "they have 8 bits, or a window of their own"
        if len(_deep(facts)):
            theirs = f"their values run from {facts['used'].min():g} to {facts['used'].max():g}"
        if self.types == (EIGHT_BITS,) and self.levels is None:
            return (
                f"{theirs}, and the training images have 8 bits; convert them to 8 bits as those "
                "were, or fit on images like these"
            )
        low, high = self.levels or self.types[-1]
        return (
            f"{theirs}, and the training images are read with {low:g} as black and {high:g} as "
            "white; give images on that scale, or fit on images like these"
        )


def window_for(facts: np.ndarray) -> Levels | None:
    """One range for all deep images, if that of their type would hide what they show."""
    if not len(facts := _deep(facts)):
        return None
    low, high = float(facts["used"].min()), float(facts["used"].max())
    black, white = facts["type"].min(), facts["type"].max()
    if high == low or (
        black <= low and STRETCH_BELOW * (white - black) < high - low and high <= white
    ):
        return None
    warn(
        f"the images use the values {low:g} to {high:g}, and their type runs from {black:g} to "
        f"{white:g}; all are stretched so that {low:g} is black and {high:g} is white"
    )
    return low, high


def _deep(facts: np.ndarray) -> np.ndarray:
    return facts[facts["type"][:, 1] != 0]


def _heights(facts: np.ndarray, levels: Levels | None) -> np.ndarray:
    """How far each deep image's brightest value lies from black towards white."""
    black, white = levels or facts["type"].T
    return (facts["used"][:, 1] - black) / (white - black)
