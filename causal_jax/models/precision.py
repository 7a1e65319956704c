"""The two precisions of a forward pass. Weights are always stored in float32.

`float32` is full precision on every device, where JAX's default is TF32 on GPUs and bfloat16 on
TPUs. `bfloat16` rounds only what goes into a product: norms, biases and sums stay in float32.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx


class Dense(nnx.Linear):
    """A linear layer that multiplies in its kernel's type, and sums in float32."""

    def __call__(self, x: jax.Array) -> jax.Array:  # type: ignore[override]
        kernel, bias = self.kernel[...], self.bias[...]  # type: ignore[index]
        product = jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=bias.dtype)
        return product + jnp.broadcast_to(bias, product.shape)


def narrowed(dtype: str, module: Any) -> Any:
    """`module` with its kernels in `dtype`. Narrow a frozen one once, or every call will."""

    def cast(path: tuple[Any, ...], weight: jax.Array) -> jax.Array:
        return weight.astype(dtype) if "kernel" in jax.tree_util.keystr(path) else weight

    return module if dtype == "float32" else jax.tree.map_with_path(cast, module)


def run_in(dtype: str, module: Any, inputs: jax.Array, method: str = "__call__") -> Any:
    """Calls `module` with its products in `dtype`."""
    if dtype != "float32":
        return getattr(narrowed(dtype, module), method)(inputs)
    with jax.default_matmul_precision("highest"):
        return getattr(module, method)(inputs)
