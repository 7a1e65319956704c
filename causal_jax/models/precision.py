"""The two precisions of a forward pass. Weights are always stored in float32.

`float32` is full precision on every device, where JAX's default is TF32 on GPUs and bfloat16 on
TPUs. `bfloat16` is for products, forwards and backwards: norms, biases and sums stay in float32.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx


class Dense(nnx.Linear):
    """A linear layer that multiplies in its kernel's type, and sums in float32."""

    def __call__(self, x: jax.Array) -> jax.Array:  # type: ignore[override]
        kernel, bias = self.kernel[...], self.bias[...]  # type: ignore[index]
        outputs = product(x.astype(kernel.dtype), kernel)
        return outputs + jnp.broadcast_to(bias, outputs.shape)


@jax.jit
def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x @ kernel` in float32 or wider.

    An accelerator rounds the result to the operands' type first. The gradient then arrives in that
    type too, where a float32 one would take both backward products off the fast units.
    """
    wide = jnp.promote_types(kernel.dtype, jnp.float32)

    def unrounded(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return jnp.matmul(x, kernel, preferred_element_type=wide)

    if kernel.dtype == wide:
        return unrounded(x, kernel)
    return jax.lax.platform_dependent(
        x, kernel, cpu=unrounded, default=lambda x, kernel: (x @ kernel).astype(wide)
    )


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
