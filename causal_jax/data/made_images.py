"""Images that are made from others when they are read, and that pass for image files."""

import dataclasses
import hashlib
import io
from collections.abc import Callable

import numpy as np

from causal_jax.data.images import Images, to_pillow


@dataclasses.dataclass(frozen=True, eq=False)
class MadeImage:
    """`make` gives its pixels. With a `digest` of its recipe, the cache need not make it."""

    make: Callable[[], np.ndarray]
    digest: str | None = None

    def read_bytes(self) -> bytes:
        to_pillow(self.make()).save(file := io.BytesIO(), "BMP")
        return file.getvalue()

    def __str__(self) -> str:
        return "an altered image"


def pixels_at(images: Images | np.ndarray, row: int) -> np.ndarray:
    """One image, read on this thread, which may be one of those that decode."""
    return images.pixels(row) if isinstance(images, Images) else images[row]


def digest_at(images: Images | np.ndarray, row: int) -> str:
    """Changes when `pixels_at` does."""
    if isinstance(images, Images):
        return f"{images.take([row]).digests()[0]} {images.size} {images.levels}"
    return hashlib.sha256(images[row].tobytes()).hexdigest()
