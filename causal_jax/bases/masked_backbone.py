"""A backbone that leaves some parts out when it averages its patches."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax._internal import cells, storage
from causal_jax.backbones import tokens as packing
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.backbones.tokens import Tokens
from causal_jax.bases.parts import OnceEach, Parts, unit_length
from causal_jax.models.weights import weights_digest


class KeptParts(NamedTuple):
    """The parts, and a mask `[parts]` of those that are `kept`."""

    parts: Parts
    kept: Any

    def weights(self, tokens: jax.Array) -> jax.Array:
        """`[n, rows, columns, 1]`: 1 for a patch of a kept part."""
        likeness = self.parts.likeness(tokens)
        kept = self.kept[None, None, None]
        best = (
            jnp.where(side, likeness, -jnp.inf).max(axis=3, keepdims=True) for side in (~kept, kept)
        )
        return jnp.less(*best).astype(jnp.float32)

    def mean(self, tokens: jax.Array) -> jax.Array:
        """The kept patches' mean token, at unit length. It is zero if an image has none."""
        flat = (x.reshape(x.shape[0], -1, x.shape[3]) for x in (self.weights(tokens), tokens))
        return unit_length(jnp.einsum("npo,npc->noc", *flat, precision="highest")[:, 0])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class MaskedBackbone:
    """A backbone that pools only some parts, and is used like any other.

    Its features are the base's whole-image token and the kept parts' mean token, each of unit
    length. A ResNet has no whole-image token. It `merges` like patches first, as the cache does,
    unless it is of a model of format 2 or 3, which was trained on every patch's own token.
    """

    base: Backbone
    pool: KeptParts
    merges: bool = dataclasses.field(default=True, metadata={"static": True})

    @property
    def config(self) -> BackboneConfig:
        return self.base.config

    @property
    def width(self) -> int:
        return self.base.width

    def __call__(self, images: jax.Array) -> jax.Array:
        return self.features_and_map(images)[0]

    def features_and_map(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.pooled(*self.base.features_and_map(images))

    def pooled(self, features: jax.Array, tokens: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Its features and map, from the base's."""
        tokens = packing.rounded(tokens) if self.merges else packing.rounded_unmerged(tokens)
        whole = unit_length(features[:, : self.width - tokens.shape[3]])
        joined = jnp.concatenate([whole, self.pool.mean(tokens)], axis=1)
        return joined, tokens * self.pool.weights(tokens)

    def from_stored(self, features: np.ndarray, tokens: Tokens) -> np.ndarray:
        """The same features, from the base's own and its stored tokens."""
        whole = cells.at_unit_length(features[:, : self.width - tokens.grid[2]])
        return np.concatenate([whole, self._means(tokens)], axis=1)

    @functools.cached_property
    def _means(self) -> OnceEach:
        return OnceEach(KeptParts.mean, self.pool)

    def fingerprint(self) -> str:
        return storage.fingerprint(
            [self.base.fingerprint(), weights_digest(self.pool), self.merges]
        )
