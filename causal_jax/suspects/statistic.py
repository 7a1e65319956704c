"""Brightness, sharpness, colour, and the original size and aspect of the whole image."""

import bisect
import weakref
from typing import Self

import numpy as np
from PIL import Image, ImageFilter

from causal_jax.bases.modes import Modes
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.made_images import pixels_at
from causal_jax.data.record import Dataset
from causal_jax.data.statistics import STATISTICS, measure
from causal_jax.suspects.protocol import Context, Suspect, Swap

TWO_STATES, TWO_SHARPNESSES = 4.0, 3.3
"""Values whose modes lie this many standard deviations apart show two ways of taking a picture.
Sharpness varies less with what is shown, so it needs less."""

BLURS = np.geomspace(0.3, 8, 15)

_ALSO_CALLED = {
    "resolution": "sharpness",
    "blur": "sharpness",
    "darkness": "brightness",
    "color": "colour",
    "cast": "colour",
}
_SUBJECTS = {
    "brightness": "how bright the image is",
    "sharpness": "how sharp or blurred the image is",
    "colour": "the image's overall colour",
    "size": "the image's original size",
    "aspect": "the image's original shape",
}
_measured: weakref.WeakKeyDictionary[Dataset, np.ndarray] = weakref.WeakKeyDictionary()


class Statistic(Suspect):
    """A flower's colour or a surface's texture moves these too, so one alone is no reason."""

    kind = "statistic"
    needs = "images"
    plainness = 1.5
    removed_unasked = True

    def __init__(self, name: str, data: Dataset) -> None:
        self.name = name
        modes = Modes.of_each(own := _statistics(data)[:, STATISTICS[name]], data.labels)
        # Files of one source often share their size exactly, and another's lie on both sides of it.
        levels, sizes = np.unique(own[:, 0], return_counts=True)
        self.usual = (
            levels[sizes >= max(len(own) / 10, 5)] if name in ("size", "aspect") else levels[:0]
        )
        is_distinct = (_are_two_ways(each, name) for each in modes)
        is_how_taken = name in ("size", "aspect") or any(is_distinct)
        self.reason = "it is how the picture was taken or stored" if is_how_taken else None

    @classmethod
    def spelling(cls, text: str) -> str | None:
        name = _ALSO_CALLED.get(text.lower(), text.lower())
        return name if name in STATISTICS else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [] if context.data.images is None else list(STATISTICS)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        return cls(name, context.data)

    @classmethod
    def subject(cls, name: str) -> str:
        return _SUBJECTS[name]

    def values(self, data: Dataset) -> np.ndarray:
        own = _statistics(data)[:, STATISTICS[self.name]]
        return np.hstack([own, own[:, :1] == self.usual])

    def swap(self, data: Dataset) -> Swap | None:
        """An image can be blurred, or shrunk, to match its donor, but not the other way round."""
        images, known = data.images, _statistics(data)
        assert images is not None
        sides = np.exp(known[:, STATISTICS["size"][0]] / 2)
        if self.name == "aspect" or (
            self.name == "size" and np.quantile(sides, 0.25) >= images.shape[1]
        ):
            return None

        def changed(row: int, donor: int) -> np.ndarray:
            image = to_pillow(pixels_at(images, row))
            if self.name == "size":
                side = int(np.clip(sides[donor], 1, image.width))
                image = image.resize((side, side)).resize(image.size, Image.Resampling.BILINEAR)
            elif self.name == "sharpness":
                image = _blurred_to(image, known[donor, 1])
            else:
                return _scaled(pixels_at(images, row), _gains(self.name, known[row], known[donor]))
            return np.atleast_3d(np.asarray(image))

        def lowers(rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
            return known[donors, STATISTICS[self.name][0]] < known[rows, STATISTICS[self.name][0]]

        reaches = lowers if self.name in ("size", "sharpness") else None
        return Swap(
            np.ones(len(data), bool), changed, recipe=f"{self.name} matched", reaches=reaches
        )


def _are_two_ways(modes: Modes, name: str) -> bool:
    """Colour or brightness could be of what is shown, unless each class has both modes, and
    nearly all of one class has one of them."""
    if name == "sharpness":
        return modes.gap >= TWO_SHARPNESSES
    return modes.gap >= TWO_STATES and modes.surety > 3 and bool(np.ptp(modes.shares) > 0.6)


def _statistics(data: Dataset) -> np.ndarray:
    images = data.images
    if isinstance(images, Images) and images.facts is not None:
        return images.facts["statistics"]
    assert images is not None
    if data not in _measured:
        each = (to_pillow(pixels_at(images, row)).convert("RGB") for row in range(len(data)))
        _measured[data] = np.array(list(map(measure, each)), "f4")
    return _measured[data]


def _blurred_to(image: Image.Image, sharpness: float) -> Image.Image:
    def blurred(at: int) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(float(BLURS[at])))

    def is_enough(at: int) -> bool:
        return measure(blurred(at).convert("RGB"))[1] <= sharpness + 0.1

    if measure(image.convert("RGB"))[1] <= sharpness + 0.1:
        return image
    return blurred(bisect.bisect_left(range(len(BLURS) - 1), True, key=is_enough))


def _gains(name: str, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """What to multiply each channel by, to go from one image's statistics to another's."""
    if name == "brightness":
        return np.full(3, (wanted[0] + 0.01) / (own[0] + 0.01))
    redder, bluer = (wanted - own)[STATISTICS["colour"]]
    logs = np.array([redder / 2, -redder / 2, bluer])
    return np.exp(logs - logs.mean())


def _scaled(pixels: np.ndarray, gains: np.ndarray) -> np.ndarray:
    return (pixels * gains[: pixels.shape[2]].astype("f4")).round().clip(0, 255).astype(np.uint8)
