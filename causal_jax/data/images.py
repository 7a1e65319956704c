"""Images that stay encoded until a batch needs them."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from PIL import Image

from causal_jax._internal import progress
from causal_jax.data.decoding import Encoded, Held, decode, resized
from causal_jax.data.high_depth import Levels
from causal_jax.data.resized_store import ResizedStore
from causal_jax.data.statistics import STATISTICS
from causal_jax.data.workers import are_helped, helped, workers

MEMORY_SHARE = 0.5
"""Of the free memory, what decoded images may take."""

Result = TypeVar("Result")


def to_pillow(pixels: np.ndarray) -> Image.Image:
    """From uint8 `[height, width, 1 or 3]`."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def thumbnail(pixels: np.ndarray, side: int) -> np.ndarray:
    """A copy that fits in a square of that side."""
    picture = to_pillow(pixels)
    picture.thumbnail((side, side), reducing_gap=1)
    return np.asarray(picture).reshape(picture.height, picture.width, -1)


@dataclasses.dataclass(frozen=True, eq=False)
class Images:
    """Image files that read like a uint8 array `[n, size, size, 3]`.

    Indexing with an array of rows decodes them and resizes them (bilinear, no crop).

    Attributes:
        levels: the black and white of images that have more than eight bits.
        facts: `[n]` of `FACTS`, once the files have been screened.
        kept: the resized pixels of each file that has been read, if they are to stay in memory.
        resized_store: where screening leaves the resized pixels of large files.
    """

    files: Sequence[Path | Encoded]
    size: int = 224
    levels: Levels | None = None
    facts: np.ndarray | None = None
    kept: dict[tuple[Encoded, int], np.ndarray] | None = None
    resized_store: ResizedStore | None = None
    _small: dict[Hashable, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.files), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        kept = {} if self.kept is None else self.kept
        keys = [(self.files[row], self.size) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in kept}
        kept.update(zip(new, workers().map(self.pixels, new.values()), strict=True))
        return np.stack([kept[key] for key in keys])

    def pixels(self, row: int) -> np.ndarray:
        """One image, resized."""
        file, store = self.files[row], self.resized_store
        if store and (pixels := store.get((file, self.levels, self.size))) is not None:
            return pixels
        if are_helped(len(self)) and isinstance(file, Path):
            return helped(resized, Held.of(file), self.levels, self.size)
        return resized(file, self.levels, self.size)

    def thumbnails(self, rows: np.ndarray, side: int) -> np.ndarray:
        """Small copies, which are kept, since reports show the same images in many places."""
        keys = [(self.files[row], self.levels, self.size, side) for row in rows]
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._small}
        made = workers().map(lambda row: thumbnail(self.pixels(row), side), new.values())
        self._small.update(zip(new, made, strict=True))
        return np.array([self._small[key] for key in keys])

    def decoded_once(self) -> Self:
        """The same images, which stay in memory once they are read, if they all fit."""
        import psutil

        fits = math.prod(self.shape) <= MEMORY_SHARE * psutil.virtual_memory().available
        return dataclasses.replace(self, kept={}) if fits else self

    @property
    def aspects(self) -> np.ndarray:
        """How many times as wide as high each original is."""
        if self.facts is None:
            return np.array([image.width / image.height for image in self.map(decode, "Measuring")])
        return np.exp(self.facts["statistics"][:, STATISTICS["aspect"][0]])

    def take(self, rows: np.ndarray | Sequence[int]) -> Self:
        """The files at `rows`, still encoded."""
        facts = None if self.facts is None else self.facts[np.asarray(rows, int)]
        return dataclasses.replace(self, files=[self.files[row] for row in rows], facts=facts)

    def resized(self, size: int) -> Self:
        """The same files, read at another size."""
        return dataclasses.replace(self, size=size)

    def digests(self) -> list[str]:
        """The SHA-256 of each file's bytes."""
        if self.facts is None:
            return list(self.map(_digest, "Reading images"))
        return [digest.tobytes().hex() for digest in self.facts["digest"]]

    def decoded(self, row: int) -> Image.Image:
        """One image, at its own size."""
        return decode(self.files[row], self.levels)

    def map(self, function: Callable[[Encoded], Result], description: str) -> Iterator[Result]:
        """`function` of every file, on all threads, in chunks so that Ctrl-C is heard at once."""
        with progress.bar(description, len(self)) as advance:
            for start in range(0, len(self), 256):
                chunk = self.files[start : start + 256]
                yield from workers().map(function, chunk)
                advance(len(chunk))


def _digest(file: Encoded) -> str:
    return getattr(file, "digest", None) or hashlib.sha256(Held.of(file).raw).hexdigest()
