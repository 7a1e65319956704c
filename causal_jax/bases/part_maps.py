"""One dictionary of patch clusters, and where each cluster lies in each image of a dataset."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax._internal import cache, storage
from causal_jax.backbones.backbone import Backbone
from causal_jax.bases.masked_backbone import KeptParts, MaskedBackbone
from causal_jax.bases.parts import (
    COUNT,
    FITTED_ON,
    REVISION,
    OnceEach,
    Parts,
    over,
    unit_length,
    unpacked,
)
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified


@dataclasses.dataclass(frozen=True, eq=False)
class PartMaps:
    """Clusters that were fitted on some sources, and the backbone whose tokens they are of.

    They are `pooled` if the model reads that backbone, and so can be made blind to some of them.
    """

    parts: Parts
    backbone: Backbone
    pooled: bool
    _seen: OnceEach
    _masked: dict[frozenset[int], MaskedBackbone] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, train: Dataset, backbone: Backbone, seed: int, *, pooled: bool = True) -> Self:
        """They and their maps are kept with the features, as no `--ignore` changes them."""
        sample = train.tokens.take(stratified(train, FITTED_ON, seed))
        count = min(COUNT, len(sample) * sample.grid[0] * sample.grid[1] // 64 + 2)
        key = storage.fingerprint(["parts", REVISION, sample.names(), seed])
        folder = storage.cache_folder() / "features" / key
        fields = cache.kept(
            folder / "parts.npz",
            Parts._fields,
            lambda: Parts.fit(jax.random.key(seed), unpacked(sample), count),
            reuse=jax.process_count() == 1,  # Hosts would not agree on what their caches hold.
        )
        parts = Parts(*fields)
        maps = folder.with_name(storage.fingerprint([key, storage.digest(*map(np.asarray, parts))]))
        return cls(parts, backbone, pooled, OnceEach(_map_and_presence, parts, maps))

    @property
    def count(self) -> int:
        return len(self.parts.centres)

    def of(self, data: Dataset) -> np.ndarray:
        """The nearest cluster of each patch, `[n, rows, columns]`."""
        maps = self._seen(data.tokens)[:, self.count :]
        return maps.reshape(len(data), *self.backbone.grid[:2])

    def presence(self, data: Dataset) -> np.ndarray:
        """`[n, clusters]`, each cluster's best cosine with any patch of each image."""
        return self._seen(data.tokens)[:, : self.count] / np.float32(255)

    def likeness(self, data: Dataset, clusters: Sequence[int]) -> np.ndarray:
        """`[n, rows, columns]`, each patch's best cosine with any of these clusters."""
        repeated = np.resize(clusters, -(-len(clusters) // 8) * 8)  # Few shapes need compiling.
        some = self.parts._replace(centres=self.parts.centres[repeated])
        return over(_best_cosine, some, data.tokens)

    def areas(self, data: Dataset) -> np.ndarray:
        """`[n, clusters]`, the share of each image that each cluster covers."""
        maps = self.of(data).reshape(len(data), -1)
        cells = maps + self.count * np.arange(len(maps))[:, None]
        counts = np.bincount(cells.ravel(), minlength=self.count * len(maps))
        return counts.reshape(len(maps), -1) / np.float32(maps.shape[1])

    def without(self, hidden: Sequence[int]) -> MaskedBackbone:
        """The backbone, blind to these clusters where it pools its patches."""
        kept = KeptParts(self.parts, ~np.isin(np.arange(self.count), hidden))
        return self._masked.setdefault(frozenset(hidden), MaskedBackbone(self.backbone, kept))


def _cosines(parts: Parts, tokens: jax.Array) -> jax.Array:
    centred = unit_length(tokens - parts.positions[None])
    return jnp.matmul(centred, parts.centres.T, precision="highest")


def _map_and_presence(parts: Parts, tokens: jax.Array) -> jax.Array:
    """Both as bytes, so that an image takes half a kilobyte."""
    cosines = _cosines(parts, tokens).reshape(len(tokens), -1, len(parts.centres))
    presence = jnp.round(255 * cosines.max(axis=1).clip(0, 1))
    return jnp.hstack([presence.astype("u1"), cosines.argmax(axis=2).astype("u1")])


def _best_cosine(parts: Parts, tokens: jax.Array) -> jax.Array:
    return _cosines(parts, tokens).max(axis=3)
