"""The Vision Transformer, plain or with DINOv2's layer scales."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.backbones.family import Config, Family, Named, Tensors, insist
from causal_jax.backbones.transformer import Layer, affines, layer_norm, patches, resize_positions
from causal_jax.models.precision import Dense


class ViT(Family):
    """Maps normalised images to the class token joined to the mean patch token."""

    kinds = ("vit", "dinov2")

    def __init__(
        self,
        size: int,
        patch: int,
        width: int,
        hidden: int,
        depth: int,
        heads: int,
        epsilon: float,
        scaled: bool,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.patch, self.grid, self.width = patch, size // patch, 2 * width
        self.tokens_shape = self.grid, self.grid, width
        self.embed = Dense(patch * patch * 3, width, rngs=rngs)
        self.class_token = nnx.Param(jnp.zeros((1, 1, width)))
        shape = (1, self.grid**2 + 1, width)
        self.positions = nnx.Param(0.02 * jax.random.normal(rngs.params(), shape))
        self.layers = nnx.List(
            [Layer(width, hidden, heads, epsilon, rngs, scaled=scaled) for _ in range(depth)]
        )
        self.norm = layer_norm(width, epsilon, rngs)

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = self.embed(patches(x, self.grid, self.patch))
        x = jnp.concatenate([jnp.broadcast_to(self.class_token[...], x[:, :1].shape), x], axis=1)
        x = x + self.positions[...]
        for layer in self.layers:
            x = layer(x)
        x = self.norm(x)
        features = jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1)
        return features, x[:, 1:].reshape(-1, *self.tokens_shape)

    @staticmethod
    def read_layout(theirs: Config) -> dict[str, Any]:
        insist(theirs, use_swiglu_ffn=False, qkv_bias=True, num_channels=3, hidden_act="gelu")
        width = theirs["hidden_size"]
        return {
            "patch": theirs["patch_size"],
            "width": width,
            "hidden": theirs.get("intermediate_size") or int(width * theirs["mlp_ratio"]),
            "depth": theirs["num_hidden_layers"],
            "heads": theirs["num_attention_heads"],
            "epsilon": theirs["layer_norm_eps"],
            "scaled": theirs["model_type"] == "dinov2",
        }

    @staticmethod
    def read_weights(tensors: Tensors, layout: Config, size: int) -> Named:
        tensors = {k.removeprefix("vit.").removeprefix("dinov2."): v for k, v in tensors.items()}
        dino = layout["scaled"]
        grid = size // layout["patch"]
        yield "positions", resize_positions(tensors["embeddings.position_embeddings"], grid)
        yield "class_token", tensors["embeddings.cls_token"]
        ends = {"embed": "embeddings.patch_embeddings.projection", "norm": "layernorm"}
        yield from affines(tensors, ends)
        parts = {
            "to_query": "attention.attention.query",
            "to_key": "attention.attention.key",
            "to_value": "attention.attention.value",
            "output": "attention.output.dense",
            "norm1": "norm1" if dino else "layernorm_before",
            "norm2": "norm2" if dino else "layernorm_after",
            "expand": "mlp.fc1" if dino else "intermediate.dense",
            "contract": "mlp.fc2" if dino else "output.dense",
        }
        for index in range(layout["depth"]):
            layer = f"encoder.layer.{index}"
            yield from affines(tensors, parts, f"layers.{index}.", f"{layer}.")
            if dino:
                gains = [tensors[f"{layer}.layer_scale{branch}.lambda1"] for branch in (1, 2)]
                yield f"layers.{index}.gains", np.stack(gains)
