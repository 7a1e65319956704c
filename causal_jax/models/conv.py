"""The convolution that our convolutional models share."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax.models import conv_cpu, conv_forms
from causal_jax.models.precision import product


class Conv(nnx.Module):
    """A square convolution with `size // 2` zeros on every side, as PyTorch models expect."""

    def __init__(
        self, inputs: int, outputs: int, size: int = 3, stride: int = 1, *, rngs: nnx.Rngs
    ) -> None:
        shape = (size, size, inputs, outputs)
        self.kernel = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), shape))
        self.stride = stride

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...]
        return convolve(x.astype(kernel.dtype), kernel, self.stride)


@functools.partial(jax.jit, static_argnames="stride")
def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolves `[n, rows, columns, inputs]` with a kernel `[size, size, inputs, outputs]`.

    An accelerator gets XLA's own convolution, and a CPU a faster form of it. There are gradients
    of every order in reverse mode (`grad`, `vjp`), but none in forward mode (`jvp`). The result is
    in float32 or wider, and is rounded as that of `product` is.

    >>> convolve(jnp.ones((1, 3, 3, 1)), jnp.ones((3, 3, 1, 1)), 1)[0, :, :, 0].tolist()
    [[4.0, 6.0, 4.0], [6.0, 9.0, 6.0], [4.0, 6.0, 4.0]]
    """
    dtype = jnp.result_type(x, kernel)
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    wide = jnp.promote_types(dtype, jnp.float32)
    if len(kernel) == 1:
        pixels = jax.lax.slice(x, (0,) * 4, x.shape, (1, stride, stride, 1))
        return product(pixels, kernel[0, 0])

    def plain(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return conv_forms.plain(x, kernel, stride).astype(wide)

    def tuned(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return conv_cpu.tuned(x.astype(wide), kernel.astype(wide), stride)

    if len(kernel) % 2 == 0 or jax.export.is_symbolic_dim(x.shape[0]):
        return plain(x, kernel)
    return jax.lax.platform_dependent(x, kernel, cpu=tuned, default=plain)
