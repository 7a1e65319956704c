"""The Vision Transformer, plain or with DINOv2's layer scales."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.backbones.family import Config, Family, Named, Tensors, insist


@jax.jit
def _attention(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """`softmax(query · keyᵀ / √d) · value` on `[..., tokens, d]`, normalised after the product."""
    logits = jnp.einsum("...qd,...kd->...qk", query * query.shape[-1] ** -0.5, key)
    logits = logits.astype(jnp.float32)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    mixed = weights.astype(value.dtype) @ value
    return (mixed / weights.sum(axis=-1, keepdims=True)).astype(value.dtype)


class Layer(nnx.Module):
    """A pre-norm transformer layer on `[n, tokens, width]`."""

    def __init__(
        self, width: int, hidden: int, heads: int, epsilon: float, scaled: bool, rngs: nnx.Rngs
    ) -> None:
        self.heads = heads
        self.norm1 = nnx.LayerNorm(width, epsilon=epsilon, use_fast_variance=False, rngs=rngs)
        self.to_query = nnx.Linear(width, width, rngs=rngs)
        self.to_key = nnx.Linear(width, width, rngs=rngs)
        self.to_value = nnx.Linear(width, width, rngs=rngs)
        self.output = nnx.Linear(width, width, rngs=rngs)
        self.norm2 = nnx.LayerNorm(width, epsilon=epsilon, use_fast_variance=False, rngs=rngs)
        self.expand = nnx.Linear(width, hidden, rngs=rngs)
        self.contract = nnx.Linear(hidden, width, rngs=rngs)
        self.gains = nnx.Param(jnp.ones((2, width))) if scaled else None

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x + self._scale(0, self._attend(self.norm1(x)))
        hidden = self.expand(self.norm2(x))
        hidden = 0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5))
        return x + self._scale(1, self.contract(hidden))

    def _attend(self, x: jax.Array) -> jax.Array:
        parts = self.to_query(x), self.to_key(x), self.to_value(x)

        def all_heads(*parts: jax.Array) -> jax.Array:
            heads = (part.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2) for part in parts)
            return _attention(*heads).swapaxes(1, 2).reshape(x.shape)

        def head_by_head(*parts: jax.Array) -> jax.Array:  # One head's logits fit a CPU's cache.
            heads = (jnp.split(part, self.heads, axis=-1) for part in parts)
            return jnp.concatenate(list(map(_attention, *heads)), axis=-1)

        return self.output(jax.lax.platform_dependent(*parts, cpu=head_by_head, default=all_heads))

    def _scale(self, branch: int, x: jax.Array) -> jax.Array:
        return x if self.gains is None else x * self.gains[...][branch, None, None]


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
        self.embed = nnx.Linear(patch * patch * 3, width, rngs=rngs)
        self.class_token = nnx.Param(jnp.zeros((1, 1, width)))
        shape = (1, self.grid**2 + 1, width)
        self.positions = nnx.Param(0.02 * jax.random.normal(rngs.params(), shape))
        self.layers = nnx.List(
            [Layer(width, hidden, heads, epsilon, scaled, rngs) for _ in range(depth)]
        )
        self.norm = nnx.LayerNorm(width, epsilon=epsilon, use_fast_variance=False, rngs=rngs)

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        n, grid, patch = len(x), self.grid, self.patch
        x = x[:, : grid * patch, : grid * patch].reshape(n, grid, patch, grid, patch, 3)
        x = self.embed(x.swapaxes(2, 3).reshape(n, grid * grid, -1))
        x = jnp.concatenate([jnp.tile(self.class_token[...], (n, 1, 1)), x], axis=1)
        x = x + self.positions[...]
        for layer in self.layers:
            x = layer(x)
        x = self.norm(x)
        features = jnp.concatenate([x[:, 0], x[:, 1:].mean(axis=1)], axis=-1)
        return features, x[:, 1:].reshape(n, grid, grid, -1)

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

        def affine(ours: str, theirs: str) -> Named:
            weight = tensors[f"{theirs}.weight"]
            if weight.ndim == 4:
                weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
            yield f"{ours}.{'scale' if weight.ndim == 1 else 'kernel'}", weight.T
            yield f"{ours}.bias", tensors[f"{theirs}.bias"]

        grid = size // layout["patch"]
        yield "positions", resize_positions(tensors["embeddings.position_embeddings"], grid)
        yield "class_token", tensors["embeddings.cls_token"]
        yield from affine("embed", "embeddings.patch_embeddings.projection")
        yield from affine("norm", "layernorm")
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
            for ours, theirs in parts.items():
                yield from affine(f"layers.{index}.{ours}", f"{layer}.{theirs}")
            if dino:
                gains = [tensors[f"{layer}.layer_scale{branch}.lambda1"] for branch in (1, 2)]
                yield f"layers.{index}.gains", np.stack(gains)


def resize_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """Resamples position embeddings `[1, 1 + old², width]` to a `grid` × `grid` of patches.

    The checkpoints were trained with PyTorch's bicubic kernel (a = −0.75), which is not the one in
    `jax.image` (a = −0.5).
    """
    old = round((positions.shape[1] - 1) ** 0.5)
    centres = (np.arange(grid) + 0.5) * old / grid - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap, a = np.abs(taps - centres[:, None]), -0.75
    near = (a + 2) * gap**3 - (a + 3) * gap**2 + 1
    far = a * (gap**3 - 5 * gap**2 + 8 * gap - 4)
    matrix = np.zeros((grid, old))
    columns = taps.clip(0, old - 1).astype(int)
    np.add.at(matrix, (np.arange(grid)[:, None], columns), np.where(gap <= 1, near, far))
    patches = positions[0, 1:].reshape(old, old, -1)
    resized = np.einsum("ia,jb,abw->ijw", matrix, matrix, patches, optimize=True)
    return np.concatenate([positions[:, :1], resized.reshape(1, grid * grid, -1)], axis=1)
