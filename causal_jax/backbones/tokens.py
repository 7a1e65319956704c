"""Patch tokens at four bits a value, and the files that hold them until a batch needs them.

Each channel of each image gets sixteen even steps between its least and greatest value.
"""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax.errors import StorageError

STEPS = 15
Grid = tuple[int, int, int]
"""The rows, columns and channels of one image's tokens."""


def _codes(tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whole numbers from 0 to `STEPS`, and each channel's least value and step, `[n, 2, 1, c]`."""
    low, high = tokens.min(axis=(1, 2), keepdims=True), tokens.max(axis=(1, 2), keepdims=True)
    ruler = jnp.concatenate([low, jnp.maximum((high - low) / STEPS, 1e-4)], axis=1)
    ruler = ruler.clip(-6e4, 6e4).astype(jnp.float16)
    low, step = jnp.split(ruler.astype(jnp.float32), 2, axis=1)
    return jnp.round((tokens - low) / step).clip(0, STEPS), ruler


def _values(codes: jax.Array, ruler: jax.Array) -> jax.Array:
    low, step = jnp.split(ruler.astype(jnp.float32), 2, axis=1)
    return low + step * codes


def rounded(tokens: jax.Array) -> jax.Array:
    """`unpack(pack(tokens))`, so that a saved model sees what its training saw."""
    return _values(*_codes(tokens))


@jax.jit
def pack(tokens: jax.Array) -> jax.Array:
    """From float `[n, rows, columns, channels]` to uint8 `[n, record_size]`."""
    codes, ruler = _codes(tokens)
    codes = codes.astype(jnp.uint8).reshape(len(tokens), -1)
    first, second = jnp.split(jnp.pad(codes, ((0, 0), (0, codes.shape[1] % 2))), 2, axis=1)
    ruler = jax.lax.bitcast_convert_type(ruler, jnp.uint8).reshape(len(tokens), -1)
    return jnp.concatenate([ruler, first << 4 | second], axis=1)


def unpack(records: jax.Array, grid: Grid) -> jax.Array:
    """The inverse of `pack`, to within half a step."""
    ruler, both = jnp.split(records, [4 * grid[2]], axis=1)
    ruler = jax.lax.bitcast_convert_type(ruler.reshape(-1, 2, 1, grid[2], 2), jnp.float16)
    codes = both[:, None] >> np.array([[[4], [0]]], np.uint8) & 15
    codes = codes.reshape(len(records), -1)[:, : math.prod(grid)]
    return _values(codes.reshape(-1, *grid).astype(jnp.float32), ruler)


def record_size(grid: Grid) -> int:
    """The bytes of one image."""
    return 4 * grid[2] + -(-math.prod(grid) // 2)


@dataclasses.dataclass(frozen=True, eq=False)
class Tokens:
    """Packed tokens on disk, which read like a uint8 array `[n, record_size]`.

    `places` is `[n, 2]`: the file that holds each image, and its record in that file.
    """

    grid: Grid
    files: Sequence[Path]
    places: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), record_size(self.grid)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, places=self.places[rows])

    def names(self) -> list[str]:
        """One for each record, which no other tokens ever get."""
        stems = [file.stem for file in self.files]
        return [f"{stems[file]}:{record}" for file, record in self.places.tolist()]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        places, size = self.places[rows], self.shape[1]
        records = np.empty((len(places), size), np.uint8)
        for file in np.unique(places[:, 0]):
            try:
                with self.files[file].open("rb", buffering=0) as stored:
                    for row in np.flatnonzero(places[:, 0] == file):
                        stored.seek(size * int(places[row, 1]))
                        stored.readinto(records[row].data)
            except OSError as error:
                raise StorageError(
                    f"{self.files[file]} left the cache during the run; run the same command again"
                ) from error
        return records
