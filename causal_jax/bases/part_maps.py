"""Where each part lies in each image of a dataset."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np

from causal_jax._internal import cache, storage
from causal_jax._internal.lazy import lazy
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.tokens import Tokens
from causal_jax.bases.masked_backbone import KeptParts, MaskedBackbone
from causal_jax.bases.parts import FITTED_ON, REVISION, OnceEach, Parts, marks_in, over, unpacked
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified


@dataclasses.dataclass(frozen=True, eq=False)
class PartMaps:
    """Parts that were fitted on some sources, the backbone that they cut, and their `marks`.

    They are `pooled` if the model reads that backbone, and so can be made blind to some of them.
    """

    parts: Parts
    backbone: Backbone
    marks: np.ndarray
    pooled: bool = True
    _masked: dict[frozenset[int], MaskedBackbone] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, train: Dataset, backbone: Backbone, seed: int, *, pooled: bool = True) -> Self:
        parts, marks = _fitted(train.tokens.take(stratified(train, FITTED_ON, seed)), seed)
        return cls(parts, backbone, marks, pooled)

    @property
    def count(self) -> int:
        return len(self.parts.centres)

    @property
    def background(self) -> np.ndarray:
        return self.parts.background

    def of(self, data: Dataset) -> np.ndarray:
        """The part of each patch, `[n, rows, columns]`."""
        return self._assigned(data.tokens)

    @lazy
    def _assigned(self) -> OnceEach:
        return OnceEach(_map_of, self.parts)

    def areas(self, data: Dataset) -> np.ndarray:
        """`[n, parts]`, the share of each image that each part covers."""
        maps = self.of(data).reshape(len(data), -1)
        cells = maps + self.count * np.arange(len(maps))[:, None]
        counts = np.bincount(cells.ravel(), minlength=self.count * len(maps))
        return counts.reshape(len(maps), -1) / maps.shape[1]

    def without(self, hidden: Sequence[int]) -> MaskedBackbone:
        """The backbone, blind to these parts where it pools its patches."""
        kept = KeptParts(self.parts, ~np.isin(np.arange(self.count), hidden))
        return self._masked.setdefault(frozenset(hidden), MaskedBackbone(self.backbone, kept))


def _map_of(parts: Parts, tokens: jax.Array) -> jax.Array:
    return parts.assign(tokens).astype("u1")


def _fitted(sample: Tokens, seed: int) -> tuple[Parts, np.ndarray]:
    """The parts and their marks. They are kept with the features, as no `--ignore` changes them."""

    def fit() -> list[Any]:
        parts = Parts.fit(jax.random.key(seed), unpacked(sample))
        return [*parts, marks_in(over(_map_of, parts, sample), len(parts.centres))]

    key = storage.fingerprint(["parts", REVISION, sample.names(), seed])
    file = storage.cache_folder() / "features" / key / "parts.npz"
    alone = jax.process_count() == 1  # Hosts would not agree on what their caches hold.
    *fields, marks = cache.kept(file, [*Parts._fields, "marks"], fit, reuse=alone)
    return Parts(*fields), marks
