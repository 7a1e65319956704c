"""Patch tokens in a few kilobytes an image, and the files that hold them until a batch needs them.

An image's patches are merged into a few groups of like ones, and each patch gets its group's mean
token. Each channel of those means gets sixteen even steps between its least and greatest value.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax.errors import StorageError

STEPS = 15
GROUPS = 24
"""A cue as small as a logo still gets a group of its own, as it is unlike the other patches."""
Grid = tuple[int, int, int]
"""The rows, columns and channels of one image's tokens."""


def _groups(tokens: jax.Array) -> jax.Array:
    """The group of each of `[n, patches, channels]`. Each leader in turn helps the others most."""
    centred = tokens - tokens.mean(axis=1, keepdims=True)
    lengths = jnp.square(centred).sum(axis=2)
    products = jnp.einsum("npc,nqc->npq", centred, centred, precision="highest")
    distances = lengths[:, :, None] + lengths[:, None] - 2 * products

    def add(group: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        nearest, groups = state
        gains = jnp.maximum(nearest[:, None] - distances, 0).sum(axis=2)
        leader = _members(gains.argmax(axis=1)[:, None], tokens.shape[1])
        own = jnp.einsum("nop,npq->noq", leader, distances, precision="highest").sum(axis=1)
        return jnp.minimum(own, nearest), jnp.where(own < nearest, group, groups)

    far = distances.max(axis=(1, 2))[:, None] + 0 * lengths
    return jax.lax.fori_loop(0, GROUPS, add, (far, jnp.zeros_like(lengths, jnp.int32)))[1]


def _members(groups: jax.Array, count: int = GROUPS) -> jax.Array:
    return (groups[:, :, None] == np.arange(count, dtype=np.int32)[None, None]).astype(jnp.float32)


def _codes(tokens: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each patch's group, the groups' means as steps, and each channel's least value and step."""
    tokens = tokens.reshape(tokens.shape[0], -1, tokens.shape[3])
    members, whole = _members(groups := _groups(tokens)), tokens.mean(axis=1, keepdims=True)
    sums = jnp.einsum("npg,npc->ngc", members, tokens - whole, precision="highest")
    return groups, *_steps(whole + sums / jnp.maximum(members.sum(axis=1), 1)[:, :, None])


def _steps(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    ruler = jnp.concatenate([low, jnp.maximum((high - low) / STEPS, 1e-4)], axis=1)
    ruler = ruler.clip(-6e4, 6e4).astype(jnp.float16)
    low, step = jnp.split(ruler.astype(jnp.float32), 2, axis=1)
    return jnp.round((values - low) / step).clip(0, STEPS), ruler


def _from_steps(codes: jax.Array, ruler: jax.Array) -> jax.Array:
    low, step = jnp.split(ruler.astype(jnp.float32), 2, axis=1)
    return low + step * codes


def _values(groups: jax.Array, codes: jax.Array, ruler: jax.Array, grid: Grid) -> jax.Array:
    means = _from_steps(codes, ruler)
    tokens = jnp.einsum("npg,ngc->npc", _members(groups), means, precision="highest")
    return tokens.reshape(-1, *grid)


@jax.jit
def rounded(tokens: jax.Array) -> jax.Array:
    """`unpack(pack(tokens))`, so that a saved model sees what its training saw."""
    return _values(*_codes(tokens), tokens.shape[1:])  # type: ignore[arg-type]


def rounded_unmerged(tokens: jax.Array) -> jax.Array:
    """What a model of format 2 or 3 was trained on: each patch's own token, in the same steps."""
    flat = tokens.reshape(tokens.shape[0], -1, tokens.shape[3])
    return _from_steps(*_steps(flat)).reshape(tokens.shape)


@jax.jit
def pack(tokens: jax.Array) -> jax.Array:
    """From float `[n, rows, columns, channels]` to uint8 `[n, record_size]`."""
    groups, codes, ruler = _codes(tokens)
    first, second = jnp.split(codes.astype(jnp.uint8).reshape(len(tokens), -1), 2, axis=1)
    ruler = jax.lax.bitcast_convert_type(ruler, jnp.uint8).reshape(len(tokens), -1)
    return jnp.concatenate([ruler, groups.astype(jnp.uint8), first << 4 | second], axis=1)


def unpack(records: jax.Array, grid: Grid) -> jax.Array:
    """Each patch's mean token, to within half a step."""
    rows, columns, channels = grid
    ruler, groups, both = jnp.split(records, [4 * channels, 4 * channels + rows * columns], axis=1)
    ruler = jax.lax.bitcast_convert_type(ruler.reshape(-1, 2, channels, 2), jnp.float16)
    codes = (both[:, None] >> np.array([[[4], [0]]], np.uint8) & 15).reshape(-1, GROUPS, channels)
    return _values(groups.astype(jnp.int32), codes.astype(jnp.float32), ruler, grid)


def record_size(grid: Grid) -> int:
    """The bytes of one image."""
    return grid[0] * grid[1] + (4 + GROUPS // 2) * grid[2]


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
