"""Brightness, sharpness, colour, and the original size and aspect of the whole image."""

import weakref
from collections.abc import Callable
from typing import Self

import numpy as np

from causal_jax.bases.vocabulary import CONDITIONS
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.record import Dataset
from causal_jax.data.statistics import STATISTICS, measure
from causal_jax.suspects.protocol import LAST, Context, Suspect

PLAIN_TO_SEE = 0.5
"""The gap, in the logarithm of sharpness, size or aspect, that puts one first in a tie."""
_ALSO_CALLED = {"blur": "sharpness", "darkness": "brightness", "color": "colour", "cast": "colour"}
_SUBJECTS = {
    "brightness": "how bright the image is",
    "sharpness": "how sharp or blurred the image is",
    "colour": "the image's overall colour",
    "size": "the image's original size",
    "aspect": "the image's original shape",
}
_measured: weakref.WeakKeyDictionary[Dataset, np.ndarray] = weakref.WeakKeyDictionary()


class Statistic(Suspect):
    """These nearly always tell a little of the class, so they need a stronger link than most."""

    kind = "statistic"
    needs = "images"
    least_link = 0.5
    vocabulary = CONDITIONS

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def spelling(cls, text: str) -> str | None:
        name = _ALSO_CALLED.get(text.lower(), text.lower())
        return name if name in STATISTICS else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [] if context.data.images is None else list(STATISTICS)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(name)

    @classmethod
    def subject(cls, name: str) -> str:
        return _SUBJECTS[name]

    def values(self, data: Dataset) -> np.ndarray:
        images = data.images
        if isinstance(images, Images) and images.facts is not None:
            return images.facts["statistics"][:, STATISTICS[self.name]]
        assert images is not None
        if data not in _measured:
            each = (to_pillow(images[np.array([row])][0]) for row in range(len(data)))
            _measured[data] = np.array([measure(image.convert("RGB")) for image in each], "f4")
        return _measured[data][:, STATISTICS[self.name]]

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        own = {"size": 1, "aspect": 2, "sharpness": 3}.get(self.name, LAST)
        return own if self.gap_between_classes(data) >= PLAIN_TO_SEE else LAST
