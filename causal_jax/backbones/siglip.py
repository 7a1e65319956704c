"""Both towers of "Sigmoid Loss for Language Image Pre-Training", and of SigLIP 2."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.backbones.family import Config, Family, Named, Tensors, insist
from causal_jax.backbones.transformer import Layer, affines, layer_norm, patches, resize_positions
from causal_jax.models.precision import Dense

_MLP = {"expand": "mlp.fc1", "contract": "mlp.fc2"}
_LAYER = _MLP | {
    "to_query": "self_attn.q_proj",
    "to_key": "self_attn.k_proj",
    "to_value": "self_attn.v_proj",
    "output": "self_attn.out_proj",
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
}


def tower_layout(tower: Config) -> dict[str, Any]:
    """What both towers state. A checkpoint leaves out whatever is as in the base model."""
    insist(tower, hidden_act="gelu_pytorch_tanh")
    return {
        "width": tower.get("hidden_size", 768),
        "hidden": tower.get("intermediate_size", 3072),
        "depth": tower.get("num_hidden_layers", 12),
        "heads": tower.get("num_attention_heads", 12),
        "epsilon": tower.get("layer_norm_eps", 1e-6),
    }


def _layers(tensors: Tensors, tower: str, depth: int) -> Named:
    for index in range(depth):
        yield from affines(tensors, _LAYER, f"layers.{index}.", f"{tower}encoder.layers.{index}.")


class SigLIP(Family):
    """Maps normalised images to their embedding joined to the mean patch token."""

    kinds = ("siglip", "siglip_vision_model")

    def __init__(
        self,
        size: int,
        patch: int,
        width: int,
        hidden: int,
        depth: int,
        heads: int,
        epsilon: float,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.patch, self.grid, self.width = patch, size // patch, 2 * width
        self.tokens_shape = self.grid, self.grid, width
        self.embed = Dense(patch * patch * 3, width, rngs=rngs)
        self.positions = nnx.Param(jnp.zeros((1, self.grid**2, width)))
        shape = width, hidden, heads, epsilon
        self.layers = nnx.List([Layer(*shape, rngs, tanh=True) for _ in range(depth)])
        # The embedding is what one learned query gathers from the patches, in a last layer.
        self.probe = nnx.Param(jnp.zeros((1, 1, width)))
        self.pool = Layer(*shape, rngs, tanh=True)

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = self.embed(patches(x, self.grid, self.patch)) + self.positions[...]
        for layer in self.layers:
            x = layer(x)
        x = self.pool.norm1(x)
        probe = jnp.broadcast_to(self.probe[...], x[:, :1].shape)
        pooled = self.pool.feed_forward(self.pool.attend(probe, x))[:, 0]
        return jnp.concatenate([pooled, x.mean(axis=1)], axis=-1), x.reshape(-1, *self.tokens_shape)

    @staticmethod
    def classifier_reads(count: int) -> slice:
        return slice(-count, None)

    @staticmethod
    def read_layout(theirs: Config) -> dict[str, Any]:
        tower = theirs.get("vision_config", theirs)
        insist(tower, num_channels=3, vision_use_head=True)
        return {"patch": tower.get("patch_size", 16), **tower_layout(tower)}

    @staticmethod
    def read_weights(tensors: Tensors, layout: Config, size: int) -> Named:
        tower = "vision_model." if "vision_model.head.probe" in tensors else ""
        positions = tensors[f"{tower}embeddings.position_embedding.weight"][None]
        yield "positions", resize_positions(positions, size // layout["patch"])
        yield "probe", tensors[f"{tower}head.probe"]
        ends = {"embed": "embeddings.patch_embedding", "pool.norm1": "post_layernorm"}
        yield from affines(tensors, ends, theirs=tower)
        yield from _layers(tensors, tower, layout["depth"])
        pool = _MLP | {"norm2": "layernorm", "output": "attention.out_proj"}
        yield from affines(tensors, pool, "pool.", f"{tower}head.")
        for ours, theirs in (("kernel", "weight"), ("bias", "bias")):
            joined = tensors[f"{tower}head.attention.in_proj_{theirs}"]
            for role, part in zip(("query", "key", "value"), np.split(joined, 3), strict=True):
                yield f"pool.to_{role}.{ours}", part.T


class TextTower(nnx.Module):
    """Maps the vectors of padded tokens `[n, length, width]`, positions added, to embeddings."""

    def __init__(
        self, width: int, hidden: int, depth: int, heads: int, epsilon: float, *, rngs: nnx.Rngs
    ) -> None:
        shape = width, hidden, heads, epsilon
        self.layers = nnx.List([Layer(*shape, rngs, tanh=True) for _ in range(depth)])
        self.norm = layer_norm(width, epsilon, rngs)
        self.head = Dense(width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in self.layers:
            x = layer(x)
        return self.head(self.norm(x[:, -1]))

    @staticmethod
    def read_weights(tensors: Tensors, layout: Config) -> Named:
        yield from _layers(tensors, "text_model.", layout["depth"])
        yield from affines(tensors, {"norm": "final_layer_norm", "head": "head"}, "", "text_model.")

    @staticmethod
    def look_up(tensors: Tensors, ids: np.ndarray) -> np.ndarray:
        """The tower's input. The table of tokens is too large to be worth moving to a device."""
        tokens, positions = (
            tensors[f"text_model.embeddings.{kind}_embedding.weight"]
            for kind in ("token", "position")
        )
        return tokens[ids].astype(np.float32) + positions.astype(np.float32)[None]
