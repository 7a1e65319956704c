"""From the bytes of an image file to 8-bit RGB."""

import contextlib
import functools
import io
from typing import NamedTuple, Protocol, Self

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from causal_jax.data import dicom, high_depth
from causal_jax.data.high_depth import HighDepth, Levels
from causal_jax.errors import InputError

DECODING_VERSION = 4
"""Part of the feature cache's key. Raise it when `decode` changes any pixel."""

MAX_PIXELS = 80_000_000
"""The largest image that is decoded. A larger one is refused from its header."""

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pbm"),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
    "DICOM": (".dcm", ".dicom", ".dic", ".dc3", ".ima"),
}
"""The formats that are decoded, whatever the file is called, and their usual extensions."""

LOST_AT_MOST = 0.05
"""The share of a JPEG's pixels that may be missing from its end."""

NEARLY_WHITE = 230
"""An image with nothing visible that is darker than this would vanish on white."""


class Encoded(Protocol):
    """Anything that gives the bytes of an image file, as a `Path` does. `str` names it."""

    def read_bytes(self) -> bytes: ...

    def __hash__(self) -> int: ...


class UnreadableImage(InputError):
    """A file that can't be decoded. `reason` says why, without the file's name."""

    def __init__(self, file: Encoded, cause: Exception) -> None:
        self.reason = _explain(cause)
        super().__init__(f"can't read {file}: {self.reason}; replace or remove the file")


class Held(NamedTuple):
    """A file that has been read, and so can go to another process."""

    name: str
    raw: bytes

    @classmethod
    def of(cls, file: Encoded) -> Self:
        try:
            return cls(str(file), file.read_bytes())
        except OSError as cause:
            raise UnreadableImage(file, cause) from cause

    def read_bytes(self) -> bytes:
        return self.raw

    def __str__(self) -> str:
        return self.name


class Opened(NamedTuple):
    """An upright image as its file holds it.

    Attributes:
        cut_short: whether the file's last bytes were missing.
        is_partial: whether the file has further frames or bands, which are not read.
    """

    image: Image.Image | HighDepth
    cut_short: bool = False
    is_partial: bool = False

    def rgb(self, levels: Levels | None = None) -> Image.Image:
        """In 8-bit RGB. Anything transparent is laid over white, or over black if it is white."""
        image = self.image.eight_bits(levels) if isinstance(self.image, HighDepth) else self.image
        if image.has_transparency_data:
            clear = image.convert("RGBA")
            image = _laid_over("white", clear)
            if np.asarray(image).min() > NEARLY_WHITE and np.ptp(np.asarray(clear)[..., 3]):
                image = _laid_over("black", clear)
        return image if image.mode == "RGB" else image.convert("RGB")


def _laid_over(colour: str, image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")


def decode(file: Encoded, levels: Levels | None = None) -> Image.Image:
    """An upright 8-bit RGB image. `levels` are the black and white of any deeper one."""
    return opened(file).rgb(levels)


def square(image: Image.Image, size: int) -> Image.Image:
    """The image as every model sees it: resized, with no crop."""
    return image.resize((size, size), Image.Resampling.BILINEAR)


def resized(file: Encoded, levels: Levels | None, size: int) -> np.ndarray:
    """A file decoded and made square: uint8 `[size, size, 3]`."""
    return np.asarray(square(decode(file, levels), size))


def opened(file: Encoded) -> Opened:
    """Decodes a file."""
    try:
        return _open(file.read_bytes())
    except MemoryError:
        raise
    except Exception as cause:  # Decoders raise many kinds of error on damaged files.
        raise UnreadableImage(file, cause) from cause


def _open(raw: bytes) -> Opened:
    if raw[128:132] == b"DICM":
        return Opened(dicom.from_dicom(raw, MAX_PIXELS))
    if raw[:2] in (b"II", b"MM") and (scan := high_depth.from_tiff(raw, MAX_PIXELS)):
        return Opened(scan, is_partial=scan.lacks_bands)
    image: Image.Image
    image, cut_short = Image.open(io.BytesIO(raw), formats=_formats(b"ftyp" in raw[:12])), False
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.format == "PNG" and raw[24] == 16 and not image.mode.startswith("I"):
        return Opened(high_depth.from_colour_png(raw))
    is_animated = image.format in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)
    try:
        image.load()
    except OSError:
        if image.format != "JPEG" or (mended := _without_its_end(raw)) is None:
            raise
        image, cut_short = mended, True
    with contextlib.suppress(Exception):  # Damaged metadata is no reason to lose the pixels.
        ImageOps.exif_transpose(image, in_place=True)
    held = HighDepth.of(np.asarray(image)) if image.mode[0] in "IF" else image
    return Opened(held, cut_short, is_animated)


@functools.cache
def _formats(may_be_heif: bool) -> tuple[str, ...]:
    # A scanner's colour profile can pass Pillow's usual limit for one chunk of a PNG.
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
    if may_be_heif:
        import pi_heif

        pi_heif.register_heif_opener()
    return tuple(name for name in FORMATS if name != "DICOM" and (may_be_heif or name != "HEIF"))


def _without_its_end(raw: bytes) -> Image.Image | None:
    """A JPEG that lacks only its last bytes. The decoder paints what is missing mid-grey."""
    image = Image.open(io.BytesIO(raw.removesuffix(b"\xff") + b"\xff\xd9"))
    pixels = np.atleast_3d(np.asarray(image))
    if image.info.get("progressive"):  # Its last scan, of the usual six or ten, must have begun.
        return image if raw.count(b"\xff\xda") >= (10 if pixels.shape[2] > 1 else 6) else None
    lost = (pixels == 128).all(axis=2)
    return image if lost.sum() <= max(LOST_AT_MOST * lost.size, min(256, lost.size / 2)) else None


def _explain(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it has more than {MAX_PIXELS:,} pixels, which is the limit"
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged, or not an image in a known format"
    return getattr(error, "strerror", None) or str(error) or "it is damaged"
