"""Plain statistics of an image, any of which a classifier could use as a shortcut."""

import numpy as np
from PIL import Image, ImageFilter, ImageStat

from causal_jax.data.decoding import square

STATISTICS = {"brightness": [0], "sharpness": [1], "colour": [2, 3], "size": [4], "aspect": [5]}
"""The places of each in what `measure` gives."""
SIDE = 224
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
    edges = ImageStat.Stat(grey.filter(_EDGES).crop(inner)).stddev[0] if min(grey.size) > 2 else 0
    return [
        tone.mean[0] / 255,
        np.log((edges + 0.5) / (tone.stddev[0] + 8)),
        red - green,
        blue - (red + green) / 2,
        np.log(image.width * image.height),
        np.log(image.width / image.height),
    ]
