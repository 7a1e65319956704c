"""Images that stay encoded until a batch needs them."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from causal_jax._internal import progress
from causal_jax.data.decoding import Encoded, Held, decode, resized
from causal_jax.data.high_depth import Levels
from causal_jax.data.resized_store import ResizedStore
from causal_jax.data.spool import Spooled
from causal_jax.data.statistics import STATISTICS
from causal_jax.data.workers import are_helped, chunks, each, workers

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
    kept: dict[Hashable, Any] | None = None
    resized_store: ResizedStore | None = None
    _small: dict[Hashable, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.files), self.size, self.size, 3

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        rows, found = np.asarray(rows), np.empty((len(rows), *self.shape[1:]), np.uint8)
        list(workers().map(lambda some: self._fill(found[some], rows[some]), chunks(len(rows))))
        return found

    def pixels(self, row: int) -> np.ndarray:
        """One image, resized on this thread."""
        return self._fill(np.empty((1, self.size, self.size, 3), np.uint8), [row])[0]

    def _fill(self, found: np.ndarray, rows: np.ndarray | Sequence[int]) -> np.ndarray:
        keys, lacking = [(self.files[row], self.levels, self.size) for row in rows], []
        for at, key in enumerate(keys):
            stores = (store for store in (self.kept, self.resized_store) if store)
            if held := [pixels for store in stores if (pixels := store.get(key)) is not None]:
                found[at] = held[0]
            else:
                lacking.append(at)
        read = functools.partial(resized, levels=self.levels, size=self.size)
        if len(lacking) == len(rows):
            self._each(read, [file for file, *_ in keys], into=found)
        elif lacking:
            found[lacking] = self._each(read, [keys[at][0] for at in lacking])
        if self.kept is not None:
            self.kept.update((keys[at], found[at].copy()) for at in lacking)
        return found

    def _each(
        self, function: Callable[..., Any], files: Sequence[Encoded], into: Any = None
    ) -> Any:
        """A helper reads a file itself. A lone or made image is quicker to decode than to send."""
        can_be_sent = len(files) > 1 and all(isinstance(f, Path | Spooled) for f in files)
        helped = can_be_sent and are_helped(len(self))
        sent = [Held.of(f) if helped and isinstance(f, Spooled) else f for f in files]
        return each(function, sent, helped, into)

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
            return np.array(list(self.map(_aspect, "Measuring")))
        return np.exp(self.facts["statistics"][:, STATISTICS["aspect"][0]])

    def take(self, rows: np.ndarray | Sequence[int]) -> Self:
        """The files at `rows`, still encoded."""
        facts = None if self.facts is None else self.facts[np.asarray(rows, int)]
        return dataclasses.replace(self, files=[self.files[row] for row in rows], facts=facts)

    def resized(self, size: int) -> Self:
        """The same files, read at another size."""
        return self if size == self.size else dataclasses.replace(self, size=size, kept=None)

    def digests(self) -> list[str]:
        """The SHA-256 of each file's bytes."""
        if self.facts is None:
            return list(self.map(_digest, "Reading images"))
        return [digest.tobytes().hex() for digest in self.facts["digest"]]

    def decoded(self, row: int) -> Image.Image:
        """One image, at its own size."""
        return decode(self.files[row], self.levels)

    def map(self, function: Callable[[Encoded], Result], description: str) -> Iterator[Result]:
        """`function` of every file, on all cores, a few at a time so that Ctrl-C is heard."""
        with progress.bar(description, len(self)) as advance:
            for start in range(0, len(self), 1024):
                some = self.files[start : start + 1024]
                tasks = (some[places] for places in chunks(len(some)))
                for results in workers().map(functools.partial(self._each, function), tasks):
                    yield from results
                    advance(len(results))


def _aspect(file: Encoded) -> float:
    return np.divide(*decode(file).size)


def _digest(file: Encoded) -> str:
    return getattr(file, "digest", None) or hashlib.sha256(Held.of(file).raw).hexdigest()
