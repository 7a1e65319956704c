"""Convolution for XLA's CPU backend, which is fast at some forms of it and very slow at others.

It falls back to a naive loop, about 100 times slower, on maps smaller than the kernel and for
gradients inside `lax.scan`. It is slow at the grouped convolution that `vmap` makes. It shares only
an image's columns among the cores, so small images get one. Here each of those is a matrix product
or a wide forward convolution. `slope` is the gradient with respect to the output.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from causal_jax.models import conv_forms

CHUNK_VALUES = 2**19
"""How many values of the image's patches to build at once, so that they stay in the cache."""

Pair = tuple[jax.Array, jax.Array]


class _Geometry(NamedTuple):
    """The input's rows and columns, the kernel's side, and the stride."""

    sides: tuple[int, ...]
    size: int
    stride: int


def tuned(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The same function as `conv_forms.plain`, for odd kernel sizes."""
    if min(x.shape[1:3]) <= (len(kernel) - 1) * stride:  # The output is smaller than the kernel.
        return conv_forms.by_taps(x, kernel, stride)
    # Adding zeros makes both vary over the same axes inside `shard_map`, as their gradients will.
    x, kernel = x + jnp.zeros_like(kernel, shape=()), kernel + jnp.zeros_like(x, shape=())
    return _output(_Geometry(x.shape[1:3], len(kernel), stride), x, kernel)


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    size, _, inputs, outputs = kernel.shape
    if size == 3 and inputs <= 3 and inputs * outputs <= 64 and x.dtype == jnp.float32:
        return conv_forms.by_shifts(x, kernel, stride)
    return conv_forms.as_one_image(x, kernel, stride)


def _operation(function: Callable[[_Geometry, jax.Array, jax.Array], jax.Array]) -> jax.custom_vjp:
    """Lets us set the gradient of `function`, and makes it a loop under `vmap`."""

    @functools.wraps(function)
    def looping(geometry: _Geometry, left: jax.Array, right: jax.Array) -> jax.Array:
        return sequential_vmap(functools.partial(function, geometry))(left, right)

    return jax.custom_vjp(looping, nondiff_argnums=(0,))


@_operation
def _output(geometry: _Geometry, x: jax.Array, kernel: jax.Array) -> jax.Array:
    return _forward(x, kernel, geometry.stride)


@_operation
def _input_gradient(geometry: _Geometry, kernel: jax.Array, slope: jax.Array) -> jax.Array:
    """The slope, spread out by the stride and convolved with the flipped kernel."""
    sides, size, stride = geometry
    flipped = kernel[::-1, ::-1].swapaxes(2, 3)
    if stride == 1:
        return _forward(slope, flipped, stride)
    padding = [(size // 2, size // 2 + (side - 1) % stride) for side in sides]
    spread, layout = (stride, stride), conv_forms.LAYOUT
    return jax.lax.conv_general_dilated(slope, flipped, (1, 1), padding, spread, None, layout)


@_operation
def _kernel_gradient(geometry: _Geometry, x: jax.Array, slope: jax.Array) -> jax.Array:
    """`result[i, j] = Σ x[n, stride·r + i − half, stride·c + j − half] ⊗ slope[n, r, c]`."""
    _, size, stride = geometry
    inputs, outputs = x.shape[3], slope.shape[3]
    values = math.prod(slope.shape[:3]) * size**2 * inputs

    def by_patches(x: jax.Array, slope: jax.Array) -> jax.Array:
        patches = jnp.concatenate(conv_forms.windows(x, size, stride), axis=3)
        wide = jnp.promote_types(x.dtype, jnp.float32)
        return jnp.tensordot(patches.astype(wide), slope.astype(wide), [(0, 1, 2)] * 2)

    total = _in_chunks(by_patches, x, slope, values)
    return total.reshape(size, size, inputs, outputs).astype(x.dtype)


def _in_chunks(
    function: Callable[[jax.Array, jax.Array], jax.Array],
    x: jax.Array,
    slope: jax.Array,
    values: int,
) -> jax.Array:
    """Adds up `function`, which expands the batch to so many `values`, over parts of the batch."""
    # Chunks hold 4, 8, 16, … images, because those divide most batches.
    fit = max(CHUNK_VALUES * len(x) // max(values, 1), 4)
    chunks = -(-len(x) // 2 ** (fit.bit_length() - 1))
    if chunks <= 1:
        return function(x, slope)
    # A chunk takes every `chunks`-th image, so that it draws evenly on a sharded batch.
    blanks = [(0, -len(x) % chunks), (0, 0), (0, 0), (0, 0)]
    x, slope = (jnp.pad(part, blanks).reshape(-1, chunks, *part.shape[1:]) for part in (x, slope))

    def add(chunk: jax.Array, total: jax.Array) -> jax.Array:
        return total + function(x[:, chunk], slope[:, chunk])

    like = jax.eval_shape(function, x[:, 0], slope[:, 0])
    nothing = jnp.zeros_like(slope, like.dtype, like.shape)
    return jax.lax.fori_loop(0, chunks, add, nothing)


# The output and the two gradients are the partial derivatives of one trilinear form,
# ⟨convolution(x, kernel), slope⟩. So each one's gradients are the other two, at every order.
def _output_vjp(geometry: _Geometry, saved: Pair, slope: jax.Array) -> Pair:
    x, kernel = saved
    return _input_gradient(geometry, kernel, slope), _kernel_gradient(geometry, x, slope)


def _input_gradient_vjp(geometry: _Geometry, saved: Pair, x: jax.Array) -> Pair:
    kernel, slope = saved
    return _kernel_gradient(geometry, x, slope), _output(geometry, x, kernel)


def _kernel_gradient_vjp(geometry: _Geometry, saved: Pair, kernel: jax.Array) -> Pair:
    x, slope = saved
    return _input_gradient(geometry, kernel, slope), _output(geometry, x, kernel)


def _saving(function: jax.custom_vjp) -> Callable[..., tuple[jax.Array, Pair]]:
    return lambda geometry, *arrays: (function(geometry, *arrays), arrays)


_output.defvjp(_saving(_output), _output_vjp)
_input_gradient.defvjp(_saving(_input_gradient), _input_gradient_vjp)
_kernel_gradient.defvjp(_saving(_kernel_gradient), _kernel_gradient_vjp)
