"""The convolution that our convolutional models share."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.models.precision import product

LAYOUT = ("NHWC", "HWIO", "NHWC")
CHUNK_VALUES = 2**19
"""How many values of the images' patches a CPU builds at once, so that they stay in its cache."""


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

    There are gradients of every order in reverse mode (`grad`, `vjp`), but none in forward mode
    (`jvp`). The result is in float32 or wider, and is rounded as that of `product` is.

    >>> convolve(jnp.ones((1, 3, 3, 1)), jnp.ones((3, 3, 1, 1)), 1)[0, :, :, 0].tolist()
    [[4.0, 6.0, 4.0], [6.0, 9.0, 6.0], [4.0, 6.0, 4.0]]
    """
    dtype = jnp.result_type(x, kernel)
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    wide = jnp.promote_types(dtype, jnp.float32)
    if len(kernel) == 1:
        pixels = jax.lax.slice(x, (0,) * 4, x.shape, (1, stride, stride, 1))
        return product(pixels, kernel[0, 0])

    def usual(x: jax.Array, kernel: jax.Array) -> jax.Array:
        return _by_xla(x, kernel, stride).astype(wide)

    def on_cpu(x: jax.Array, kernel: jax.Array) -> jax.Array:
        x, kernel = x.astype(wide), kernel.astype(wide)
        if min(x.shape[1:3]) <= (len(kernel) - 1) * stride:  # XLA is slow on maps this small.
            return _patches(x, len(kernel), stride) @ kernel.reshape(-1, kernel.shape[3])
        # Adding zeros makes both vary over the same axes in `shard_map`, as their gradients will.
        x, kernel = x + jnp.zeros_like(kernel, shape=()), kernel + jnp.zeros_like(x, shape=())
        return _with_cpu_gradients(x, kernel, stride)

    if len(kernel) % 2 == 0 or jax.export.is_symbolic_dim(x.shape[0]):
        return usual(x, kernel)
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=usual)


def _by_xla(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, LAYOUT)


def _patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """The pixels that each output reads, `[n, rows, columns, size × size × inputs]`."""
    rows, columns = x.shape[1:3]
    x = jnp.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    shifts = np.ndindex(size, size)
    return jnp.concatenate(
        [x[:, i : i + rows : stride, j : j + columns : stride] for i, j in shifts], 3
    )


def _gradients(
    stride: int, given: tuple[jax.Array, jax.Array], slope: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Written out, because on a CPU the gradients that JAX derives take 10 to 30 times as long."""
    x, kernel = given
    size, flipped = len(kernel), kernel[::-1, ::-1].swapaxes(2, 3)
    padding = [(size // 2, size // 2 + (side - 1) % stride) for side in x.shape[1:3]]
    of_x = jax.lax.conv_general_dilated(
        slope, flipped, (1, 1), padding, (stride,) * 2, None, LAYOUT
    )

    # A chunk takes every `chunks`-th image, so that it draws evenly on a sharded batch.
    an_image = math.prod(slope.shape[1:3]) * math.prod(kernel.shape[:3])
    chunks = -(-len(x) // 2 ** (max(CHUNK_VALUES // an_image, 4).bit_length() - 1))
    blanks = [(0, -len(x) % chunks), (0, 0), (0, 0), (0, 0)]
    x, slope = (jnp.pad(part, blanks).reshape(-1, chunks, *part.shape[1:]) for part in (x, slope))

    def add(chunk: jax.Array, total: jax.Array) -> jax.Array:
        patches = _patches(x[:, chunk], size, stride)
        return total + jnp.tensordot(patches, slope[:, chunk], [(0, 1, 2)] * 2).reshape(total.shape)

    return of_x, jax.lax.fori_loop(0, chunks, add, jnp.zeros_like(kernel))


_with_cpu_gradients = jax.custom_vjp(_by_xla, nondiff_argnums=(2,))
_with_cpu_gradients.defvjp(
    lambda x, kernel, stride: (_with_cpu_gradients(x, kernel, stride), (x, kernel)), _gradients
)
