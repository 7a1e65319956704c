"""One convolution, written in several ways. `conv_cpu` chooses among them.

Images are `[n, rows, columns, inputs]`, with `size // 2` zeros on every side, and kernels are
`[size, size, inputs, outputs]`.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

LAYOUT = ("NHWC", "HWIO", "NHWC")


def plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """XLA's own convolution."""
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, LAYOUT)


def as_one_image(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """`plain` on the batch laid out as one wide image, with zeros between its members."""
    n, rows, columns, inputs = x.shape
    half = len(kernel) // 2
    gap = half + -(columns + half) % stride
    wide = jnp.pad(x, [(0, 0), (0, 0), (0, gap), (0, 0)]).swapaxes(0, 1)
    [y] = plain(wide.reshape(1, rows, -1, inputs), kernel, stride)
    return y.reshape(len(y), n, -1, y.shape[2])[:, :, : -(-columns // stride)].swapaxes(0, 1)


def by_shifts(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """A sum of shifted images, with no matrix product."""
    taps = kernel.reshape(-1, *kernel.shape[2:])
    terms = (
        window[..., channel, None] * tap[channel][None, None, None]
        for window, tap in zip(windows(x, len(kernel), stride), taps, strict=True)
        for channel in range(len(tap))
    )
    return functools.reduce(jnp.add, terms)


def windows(x: jax.Array, size: int, stride: int) -> list[jax.Array]:
    """For each position in the kernel, the pixels that it reads."""
    rows, columns = x.shape[1:3]
    x = jnp.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)])
    return [
        x[:, i : i + rows : stride, j : j + columns : stride] for i, j in np.ndindex(size, size)
    ]


def by_taps(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One matrix product for each position in the kernel, over the pixels that it can reach."""
    size = len(kernel)
    taps = jnp.unstack(kernel.reshape(size * size, *kernel.shape[2:]))
    reaches = [
        [_reach(side, tap - size // 2, stride) for tap in range(size)] for side in x.shape[1:3]
    ]
    terms = []
    for tap, (row, column) in zip(taps, itertools.product(*reaches), strict=True):
        if row and column:
            pixels = x[:, row[0], column[0]]
            terms.append(jnp.pad(pixels @ tap, [(0, 0), row[1], column[1], (0, 0)]))
    return functools.reduce(jnp.add, terms)


def _reach(side: int, offset: int, stride: int) -> tuple[slice, tuple[int, int]] | None:
    """Along one axis: the pixels a tap reads, and how many outputs before and after read none."""
    reads = range(offset, side + offset, stride)
    inside = [pixel for pixel in reads if 0 <= pixel < side]
    if not inside:
        return None
    before = reads.index(inside[0])
    return slice(inside[0], inside[-1] + 1, stride), (before, len(reads) - len(inside) - before)
