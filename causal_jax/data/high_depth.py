"""Images of more than eight bits, as microscopes, scanners and X-ray machines write them."""

import io
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

Levels = tuple[float, float]
"""The values that are shown as black and as white."""

_TURNS: dict[int, Any] = {
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: np.rot90,
}
"""What makes an image upright, by its orientation tag."""


class HighDepth(NamedTuple):
    """`values` `[height, width]` or with three channels, and the `levels` of the file's type.

    If it `is_final`, as after a DICOM window, no range of the whole dataset replaces them. If it
    `is_negative`, it is inverted last, so that one range suits both polarities.
    """

    values: np.ndarray
    levels: Levels
    alpha: np.ndarray | None = None
    is_final: bool = False
    is_negative: bool = False
    lacks_bands: bool = False

    @classmethod
    def of(cls, values: np.ndarray, bits: int = 16) -> Self:
        """Floats run from 0 to 1. Integers of 32 bits nearly always hold no more than 16."""
        if not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinite values")
        return cls(values, (0, 1 if values.dtype.kind == "f" else 2 ** min(bits, 16) - 1))

    def inverted(self) -> Self:
        return self._replace(values=sum(self.levels) - self.values.astype(float))

    def used(self) -> Levels:
        """The values that occur, but for a few hot pixels."""
        return float(self.values.min()), float(np.quantile(self.values, 0.999, method="higher"))

    def eight_bits(self, levels: Levels | None) -> Image.Image:
        """With no `levels`, those of the type serve, widened if the values go beyond them."""
        black, white = (not self.is_final and levels) or (
            min(self.levels[0], float(self.values.min())),
            max(self.levels[1], float(self.values.max())),
        )
        scaled = (self.values.astype(np.float32) - black) * (255 / (white - black))
        scaled = 255 - scaled if self.is_negative else scaled
        image = Image.fromarray(np.round(scaled).clip(0, 255).astype(np.uint8))
        if self.alpha is not None:
            image.putalpha(Image.fromarray(np.round(255 * self.alpha).astype(np.uint8)))
        return image


def _from_bands(bands: np.ndarray, bits: int, has_alpha: bool) -> HighDepth:
    """One band is grey, and two are red and green. Of more, the first three are the colours."""
    bands = np.atleast_3d(bands)
    colours = bands[..., : bands.shape[2] - has_alpha][..., :3]
    if colours.shape[2] == 2:
        colours = np.pad(colours, ((0, 0), (0, 0), (0, 1)))
    image = HighDepth.of(colours[..., 0] if colours.shape[2] == 1 else colours, bits)
    alpha = bands[..., -1] / image.levels[1] if has_alpha else None
    return image._replace(alpha=alpha, lacks_bands=bands.shape[2] > 3 + has_alpha)


def from_colour_png(raw: bytes) -> HighDepth:
    """Pillow would keep only the high byte of each value."""
    import imagecodecs

    bands = imagecodecs.png_decode(raw)
    return _from_bands(bands, 16, has_alpha=bands.shape[2] in (2, 4))


def from_tiff(raw: bytes, most_pixels: int) -> HighDepth | None:
    """None for an ordinary image, which Pillow reads rightly. Channels may be pages."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(raw)) as file:
        page: Any = file.pages.first
        if page.imagewidth * page.imagelength > most_pixels:
            raise Image.DecompressionBombError
        grey, colour = page.photometric in (0, 1), page.photometric == 2
        stack = file.series[0]
        # Smaller pages are only previews. ImageJ may keep a whole stack behind one page.
        pages = max(stack.size // page.size, sum(p.shape == page.shape for p in file.pages))
        if pages > 1 and not (stack.axes == "CYX" and pages <= 3):
            raise ValueError(
                f"it has {pages} pages, as a stack or a film does, and one image would leave out "
                "the rest; save the page that you need, or up to three as colour channels"
            )
        usual = page.bitspersample <= 8 and page.samplesperpixel == (3 if colour else 1)
        if pages == 1 and (usual or not (grey or colour)):
            return None
        bands = stack.asarray() if pages > 1 else page.asarray()
        bands = np.moveaxis(bands, 0, -1) if pages > 1 or page.axes.startswith("S") else bands
        bands = _TURNS.get(page.tags.valueof("Orientation"), np.asarray)(bands)
        # Many programs call any last band alpha. A true one is opaque somewhere.
        opaque = 1 if bands.dtype.kind == "f" else 2 ** min(page.bitspersample, 16) - 1
        has_alpha = tuple(page.extrasamples[-1:]) in ((1,), (2,)) and bands[..., -1].max() >= opaque
        image = _from_bands(bands, page.bitspersample, bool(has_alpha))
        image = image._replace(is_final=page.bitspersample <= 8)
        return image.inverted() if page.photometric == 0 else image
