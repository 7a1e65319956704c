"""Parts: segments that you can see.

A backbone gives a token for each patch of an image. Parts are clusters of those tokens, such as
"sky" or "a bird's head". An image has, for each part, a mask, an area, and a share: the sum of the
part's tokens over the number of patches. The shares add up to the mean patch token, so they are
segments for `pns.estimate`.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from causal_jax._internal import cache, devices, storage
from causal_jax.backbones import tokens as packing
from causal_jax.backbones.tokens import Tokens
from causal_jax.data.streaming import map_batches
from causal_jax.errors import InputError
from causal_jax.segments import Segments, resolve

REVISION = 2
"""Raise it when parts or marks come out otherwise, as the cache keeps them."""
COUNT = 256
"""So many that a stamp or a pair of glasses gets clusters of its own."""

FITTED_ON = 400
"""The images that parts are fitted on."""
PATCHES, SEEDS_FROM, ROUNDS = 2**15, 2**12, 10
"""The patches of those that k-means sees, those that it starts from, and its rounds."""
SMALLEST_GRID = 4
BACKGROUND_FROM = 0.6
"""A part is background if it is at least this common on the frame's edge, against overall."""
SMALLEST_OBJECT = 0.04
"""The share of the frame that the other parts must cover, to be taken for a central object."""


class Parts(NamedTuple):
    """Clusters of patch tokens, numbered from the largest. Make them with `Parts.fit`.

    Attributes:
        centres: `[parts, channels]`, of unit length.
        positions: `[rows, columns, channels]`, the mean token at each place in the frame.
        area: `[parts]`, the share of the frame that each covers on average.
        edge: `[parts]`, how common each is on the frame's edge, against overall.
    """

    centres: Any
    positions: Any
    area: Any
    edge: Any

    @classmethod
    def fit(cls, key: jax.Array, tokens: ArrayLike, count: int = 24) -> Self:
        """Clusters the tokens `[n, rows, columns, channels]` of a few hundred source images.

        Each place's mean token is subtracted first, or the clusters would be places in the frame.
        """
        tokens = np.asarray(tokens, np.float32)
        if tokens.ndim != 4 or min(tokens.shape[1:3]) < SMALLEST_GRID:
            raise InputError(
                f"parts need tokens [n, rows, columns, channels] on a grid of {SMALLEST_GRID} × "
                f"{SMALLEST_GRID} or more, and these are {tokens.shape}; use larger images"
            )
        positions = tokens.mean(axis=0)
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        patches = tokens[..., 0].size
        drawn = np.resize(rng.permutation(patches), min(PATCHES, 1 << (patches - 1).bit_length()))
        image, row, column = np.unravel_index(drawn, tokens.shape[:3])
        sample = tokens[image, row, column] - positions[row, column]
        centres, nearest = jax.device_get(_k_means(key, sample, count))
        ring = max(1, round(min(positions.shape[:2]) / 8))
        inside = np.pad(np.ones(np.subtract(positions.shape[:2], 2 * ring), bool), ring)
        on_edge = nearest[~inside[row, column]]
        area, there = (np.bincount(n, minlength=count) / len(n) for n in (nearest, on_edge))
        order = np.argsort(-area, kind="stable")
        edge = np.where(area > 0, there / area.clip(1e-9), 1)
        return cls(centres[order], positions, *(x[order].astype(np.float32) for x in (area, edge)))

    @property
    def background(self) -> np.ndarray:
        """`[parts]`, those presumed to be background. With no central object, none is."""
        common = np.asarray(self.edge) >= BACKGROUND_FROM
        return common & (np.asarray(self.area)[~common].sum() >= SMALLEST_OBJECT)

    def likeness(self, tokens: ArrayLike) -> jax.Array:
        """How like each part each patch is, `[n, rows, columns, parts]`."""
        centred = jnp.asarray(tokens) - self.positions[None]
        return jnp.matmul(centred, self.centres.T, precision="highest")

    def assign(self, tokens: ArrayLike) -> jax.Array:
        """The part of each patch, `[n, rows, columns]`."""
        return self.likeness(tokens).argmax(axis=-1)

    def masks(self, tokens: ArrayLike) -> jax.Array:
        """`[n, parts, rows, columns]`, true where a patch belongs to a part."""
        return self.assign(tokens)[:, None] == jnp.arange(len(self.centres))[None, :, None, None]

    def shares(self, tokens: ArrayLike) -> jax.Array:
        """`[n, parts, channels]`. Flattened, its columns are what `segments` names."""
        masks = self.masks(tokens).astype(jnp.float32)
        total = jnp.einsum("nkij,nijc->nkc", masks, tokens, precision="highest")
        return total / (masks.shape[2] * masks.shape[3])

    def segments(self, groups: Mapping[str, Sequence[int]] | None = None) -> Segments:
        """The columns of flattened shares: for each part, or for named `groups` of parts."""
        count, channels = self.centres.shape
        columns = np.arange(count * channels).reshape(count, channels)
        groups = groups or {f"part:{part}": [part] for part in range(count)}
        return resolve({n: columns[np.asarray(g)].ravel() for n, g in groups.items()}, columns.size)


@functools.partial(jax.jit, static_argnums=2)
def _k_means(key: jax.Array, points: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Spherical k-means from a k-means++ start. Gives the centres, and each point's nearest."""
    points = unit_length(points)
    seeds = points[:SEEDS_FROM]

    def choose(distance: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        centre = seeds[jax.random.categorical(key, 2 * jnp.log(distance.clip(1e-9)))]
        return jnp.minimum(distance, 1 - seeds @ centre), centre

    def improve(_: int, centres: jax.Array) -> jax.Array:
        sums = jax.ops.segment_sum(points, (points @ centres.T).argmax(axis=1), count)
        return unit_length(sums + 1e-6 * centres)

    with jax.default_matmul_precision("highest"):
        _, start = jax.lax.scan(choose, jnp.full(len(seeds), 2.0), jax.random.split(key, count))
        centres = jax.lax.fori_loop(0, ROUNDS, improve, start)
        return centres, (points @ centres.T).argmax(axis=1)


def unit_length(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + 1e-24)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _on_packed(function: Any, grid: packing.Grid, owner: Any, records: jax.Array) -> jax.Array:
    return function(owner, packing.unpack(records, grid))


def over(function: Callable[[Any, jax.Array], jax.Array], owner: Any, tokens: Tokens) -> np.ndarray:
    """`function(owner, batch)`, such as `Parts.assign`, of stored tokens, a few at a time."""
    step = functools.partial(_on_packed, function, tokens.grid, devices.replicate(owner))
    size = max(4, (2**20 if devices.on_cpu() else 2**24) // math.prod(tokens.grid))
    return np.concatenate(list(map_batches(step, tokens, np.arange(len(tokens)), size)))


class OnceEach:
    """`over`, which remembers its answer for each image, as the same ones come in many subsets.

    With a `folder` in the cache, later runs get the answers too.
    """

    def __init__(
        self,
        function: Callable[[Any, jax.Array], jax.Array],
        owner: Any,
        folder: Path | None = None,
    ) -> None:
        self._over, self._folder = functools.partial(over, function, owner), folder
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, tokens: Tokens) -> np.ndarray:
        names = tokens.names()
        if len(new := np.flatnonzero([name not in self._known for name in names])):
            self._known |= zip(
                [names[row] for row in new], self._work(tokens.take(new)), strict=True
            )
        return np.array([self._known[name] for name in names])

    def _work(self, tokens: Tokens) -> np.ndarray:
        if self._folder is None or jax.process_count() > 1:
            return self._over(tokens)
        file = self._folder / f"{storage.fingerprint(tokens.names())}.npz"
        return cache.kept(file, ["answers"], lambda: [self._over(tokens)])[0]


def unpacked(tokens: Tokens) -> np.ndarray:
    """Stored tokens as floats, `[n, rows, columns, channels]`."""
    return over(_itself, None, tokens)


def _itself(_: None, tokens: jax.Array) -> jax.Array:
    return tokens
