"""Plain statistics of an image, any of which a classifier could use as a shortcut."""

import numpy as np
from PIL import Image, ImageFilter, ImageStat

from causal_jax.data.decoding import square

STATISTICS = {"brightness": [0], "sharpness": [1], "colour": [2, 3], "size": [4], "aspect": [5]}
"""The places of each in what `measure` gives."""
SIDE = 224
COUNTED = 0.98
"""The share of the pixels that sharpness is judged on. The sharpest may be a stamp's."""
_EDGES = ImageFilter.Kernel((3, 3), (0, -1, 0, -1, 4, -1, 0, -1, 0), scale=1, offset=128)


def measure(image: Image.Image, small: Image.Image | None = None) -> list[float]:
    """Of an RGB image, at its own size. Sharpness is judged at the size that a backbone sees.

    A `small` copy from `square` may save making one.
    """
    seen = image
    if max(image.size) > SIDE:
        seen = small if small and small.width == SIDE else square(image, SIDE)
    grey = seen.convert("L")
    red, green, blue = np.log(np.array(ImageStat.Stat(seen).mean) + 8)
    tone = ImageStat.Stat(grey)
    inner = (1, 1, grey.width - 1, grey.height - 1)
    edges = _spread(grey.filter(_EDGES).crop(inner)) if min(grey.size) > 2 else 0
    return [
        tone.mean[0] / 255,
        np.log((edges + 0.5) / (tone.stddev[0] + 8)),
        red - green,
        blue - (red + green) / 2,
        np.log(image.width * image.height),
        np.log(image.width / image.height),
    ]


def _spread(edges: Image.Image) -> float:
    """The root mean square of the `COUNTED` weakest edges."""
    counts = np.bincount(abs(np.arange(256) - 128), edges.histogram())
    kept = np.diff(np.cumsum(counts).clip(max=COUNTED * counts.sum()), prepend=0)
    return float(np.sqrt(np.average(np.arange(len(kept)) ** 2, weights=kept)))
