"""Images that stay encoded until a batch needs them."""

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, Self, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from causal_jax._internal import progress
from causal_jax.errors import InputError

DECODING_VERSION = 1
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
}
"""The formats that are decoded, whatever the file is called, and their usual extensions."""

Result = TypeVar("Result")


class Encoded(Protocol):
    """Anything that gives the bytes of an image file, as a `Path` does. `str` names it."""

    def read_bytes(self) -> bytes: ...


@functools.cache
def workers() -> ThreadPoolExecutor:
    """The threads that read and decode. Pillow releases the interpreter lock for both."""
    return ThreadPoolExecutor(min(32, os.cpu_count() or 1), thread_name_prefix="decode")


class UnreadableImage(InputError):
    """A file that can't be decoded. `reason` says why, without the file's name."""

    reason: str


def decode(file: Encoded) -> Image.Image:
    """An upright 8-bit RGB image, with anything transparent laid over white."""
    try:
        image = Image.open(io.BytesIO(file.read_bytes()), formats=tuple(FORMATS))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        with contextlib.suppress(Exception):  # Damaged metadata is no reason to lose the pixels.
            ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)
    except MemoryError:
        raise
    except Exception as cause:  # Pillow's decoders raise many kinds of error on damaged files.
        raise _unreadable(file, cause) from cause


def to_pillow(pixels: np.ndarray) -> Image.Image:
    """From uint8 `[height, width, 1 or 3]`."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _unreadable(file: Encoded, cause: Exception) -> UnreadableImage:
    reason = _explain(cause)
    error = UnreadableImage(f"can't read {file}: {reason}; replace or remove the file")
    error.reason = reason
    return error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scales 16-bit and floating-point grey, which Pillow would clip at 255."""
    values = np.asarray(image, np.float32)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values are not all between 0 and {white}")
    return Image.fromarray(np.round(values * (255 / white)).astype(np.uint8))


def _explain(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it has more than {MAX_PIXELS:,} pixels, which is the limit"
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged, or not an image in a known format"
    return getattr(error, "strerror", None) or str(error) or "it is damaged"


@dataclasses.dataclass(frozen=True, eq=False)
class Images:
    """Image files that read like a uint8 array `[n, size, size, 3]`.

    Indexing with an array of rows decodes them and resizes them (bilinear, no crop). `known`
    holds the files' digests once they are `hashed`, so that no later stage reads them for that.
    """

    files: Sequence[Path | Encoded]
    size: int = 224
    known: Sequence[str | None] | None = None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.files), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        return np.stack(list(workers().map(self._pixels, rows)))

    def _pixels(self, row: int) -> np.ndarray:
        image = decode(self.files[row])
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR))

    def take(self, rows: np.ndarray | Sequence[int]) -> Self:
        """The files at `rows`, still encoded."""
        known = self.known and [self.known[row] for row in rows]
        return dataclasses.replace(self, files=[self.files[row] for row in rows], known=known)

    def resized(self, size: int) -> Self:
        """The same files, read at another size."""
        return dataclasses.replace(self, size=size)

    def digests(self) -> list[str]:
        """The SHA-256 of each file's bytes."""
        pairs = zip(self.files, self.known or self.hashed().known or (), strict=True)
        return [digest or _digest(file) for file, digest in pairs]

    def hashed(self) -> Self:
        """The same files, with their digests as they are now. An unreadable one has None."""
        return dataclasses.replace(self, known=list(self.map(digest_if_readable, "Reading images")))

    def map(self, function: Callable[[Encoded], Result], description: str) -> Iterator[Result]:
        """`function` of every file, on all threads, in chunks so that Ctrl-C is heard at once."""
        with progress.bar(description, len(self)) as advance:
            for start in range(0, len(self), 256):
                chunk = self.files[start : start + 256]
                yield from workers().map(function, chunk)
                advance(len(chunk))


def digest_if_readable(file: Encoded) -> str | None:
    """The SHA-256 of a file's bytes, or None for one that is left for `screen` to report."""
    try:
        return _digest(file)
    except UnreadableImage:
        return None


def _digest(file: Encoded) -> str:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError as cause:
        raise _unreadable(file, cause) from cause
