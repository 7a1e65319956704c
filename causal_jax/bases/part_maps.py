"""Where each part lies in each image of a dataset."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax
import numpy as np

from causal_jax.backbones.backbone import Backbone
from causal_jax.bases.masked_backbone import KeptParts, MaskedBackbone
from causal_jax.bases.parts import FITTED_ON, Parts, over, unpacked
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
    _maps: dict[object, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, train: Dataset, backbone: Backbone, seed: int, *, pooled: bool = True) -> Self:
        sample = unpacked(train.tokens.take(stratified(train, FITTED_ON, seed)))
        parts = Parts.fit(jax.random.key(seed), sample)
        return cls(parts, backbone, parts.marks(sample), pooled)

    @property
    def count(self) -> int:
        return len(self.parts.centres)

    @property
    def background(self) -> np.ndarray:
        return self.parts.background

    def of(self, data: Dataset) -> np.ndarray:
        """The part of each patch, `[n, rows, columns]`."""
        if data.tokens not in self._maps:
            self._maps[data.tokens] = over(Parts.assign, self.parts, data.tokens).astype(np.uint8)
        return self._maps[data.tokens]

    def areas(self, data: Dataset) -> np.ndarray:
        """`[n, parts]`, the share of each image that each part covers."""
        maps = self.of(data).reshape(len(data), -1)
        return np.stack([(maps == part).mean(axis=1) for part in range(self.count)], axis=1)

    def without(self, hidden: Sequence[int]) -> MaskedBackbone:
        """The backbone, blind to these parts where it pools its patches."""
        kept = KeptParts(self.parts, ~np.isin(np.arange(self.count), hidden))
        return MaskedBackbone(self.backbone, kept)
