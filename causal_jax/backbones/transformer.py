"""The layers that ViT, DINOv2 and SigLIP share."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.backbones.attention import attention
from causal_jax.backbones.family import Named, Tensors
from causal_jax.models.precision import Dense


def layer_norm(width: int, epsilon: float, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=epsilon, use_fast_variance=False, rngs=rngs)


class Layer(nnx.Module):
    """A pre-norm transformer layer on `[n, tokens, width]`.

    It is `scaled` if it has DINOv2's layer scales. With `tanh`, its GELU is the approximate one.
    """

    def __init__(
        self,
        width: int,
        hidden: int,
        heads: int,
        epsilon: float,
        rngs: nnx.Rngs,
        *,
        scaled: bool = False,
        tanh: bool = False,
    ) -> None:
        self.heads, self.tanh = heads, tanh
        self.norm1 = layer_norm(width, epsilon, rngs)
        self.to_query = Dense(width, width, rngs=rngs)
        self.to_key = Dense(width, width, rngs=rngs)
        self.to_value = Dense(width, width, rngs=rngs)
        self.output = Dense(width, width, rngs=rngs)
        self.norm2 = layer_norm(width, epsilon, rngs)
        self.expand = Dense(width, hidden, rngs=rngs)
        self.contract = Dense(hidden, width, rngs=rngs)
        self.gains = nnx.Param(jnp.ones((2, width))) if scaled else None

    def __call__(self, x: jax.Array) -> jax.Array:
        normed = self.norm1(x)
        return self.feed_forward(x + self._scale(0, self.attend(normed, normed)))

    def feed_forward(self, x: jax.Array) -> jax.Array:
        """The layer's second half."""
        hidden = self.expand(self.norm2(x))
        if self.tanh:
            hidden = jax.nn.gelu(hidden, approximate=True)
        else:
            hidden = 0.5 * hidden * (1 + jax.lax.erf(hidden * 0.5**0.5))
        return x + self._scale(1, self.contract(hidden))

    def attend(self, asking: jax.Array, x: jax.Array) -> jax.Array:
        """What each token of `asking` gathers from those of `x`."""
        parts = self.to_query(asking), self.to_key(x), self.to_value(x)
        query, key, value = (part.astype(self.output.kernel.dtype) for part in parts)
        return self.output(attention(query, key, value, self.heads))

    def _scale(self, branch: int, x: jax.Array) -> jax.Array:
        return x if self.gains is None else x * self.gains[...][branch, None, None]


def patches(x: jax.Array, grid: int, patch: int) -> jax.Array:
    """From images to `[n, grid², patch² × 3]`."""
    x = x[:, : grid * patch, : grid * patch].reshape(-1, grid, patch, grid, patch, 3)
    return x.swapaxes(2, 3).reshape(-1, grid * grid, patch * patch * 3)


def affines(tensors: Tensors, names: Mapping[str, str], ours: str = "", theirs: str = "") -> Named:
    """Linear layers and norms from PyTorch's, by our `names` for them, each after a prefix."""
    for name, stored in names.items():
        weight = tensors[f"{theirs}{stored}.weight"]
        if weight.ndim == 4:
            weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
        yield f"{ours}{name}.{'scale' if weight.ndim == 1 else 'kernel'}", weight.T
        yield f"{ours}{name}.bias", tensors[f"{theirs}{stored}.bias"]


def resize_positions(positions: np.ndarray, grid: int) -> np.ndarray:
    """Resamples position embeddings `[1, old², width]` to a `grid` × `grid` of patches.

    A class token's, which comes first, is kept. The checkpoints were trained with PyTorch's bicubic
    kernel (a = −0.75), which is not the one in `jax.image` (a = −0.5).
    """
    old = int(positions.shape[1] ** 0.5)
    centres = (np.arange(grid) + 0.5) * old / grid - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    gap, a = np.abs(taps - centres[:, None]), -0.75
    near = (a + 2) * gap**3 - (a + 3) * gap**2 + 1
    far = a * (gap**3 - 5 * gap**2 + 8 * gap - 4)
    matrix = np.zeros((grid, old))
    columns = taps.clip(0, old - 1).astype(int)
    np.add.at(matrix, (np.arange(grid)[:, None], columns), np.where(gap <= 1, near, far))
    first, square = positions[:, : -(old**2)], positions[0, -(old**2) :].reshape(old, old, -1)
    resized = np.einsum("ia,jb,abw->ijw", matrix, matrix, square, optimize=True)
    return np.concatenate([first, resized.reshape(1, grid * grid, -1)], axis=1)
