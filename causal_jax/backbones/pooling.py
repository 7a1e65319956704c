"""The max pooling of a ResNet's stem."""

import jax
import jax.numpy as jnp
from flax import nnx


def max_pool(x: jax.Array) -> jax.Array:
    """The maximum of the 3×3 window around every second pixel of `[n, rows, columns, channels]`."""

    def plain(x: jax.Array) -> jax.Array:
        return nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))

    if jax.export.is_symbolic_dim(x.shape[0]):
        return plain(x)
    return jax.lax.platform_dependent(x, cpu=_axis_by_axis, default=plain)


def _axis_by_axis(x: jax.Array) -> jax.Array:
    """The same, with a gradient that needs no scatter, which a CPU is slow at."""
    for axis in (2, 1):  # In this order a tie goes to the first pixel, as it does in XLA.
        x = _pad(x, axis, (0, x.shape[axis] % 2))
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        centre, after = jnp.unstack(pairs, axis=axis + 1)
        before = jax.lax.slice_in_dim(_pad(after, axis, (1, 0)), 0, -1, axis=axis)
        x = _larger(_larger(before, centre), after)
    return x


def _larger(first: jax.Array, second: jax.Array) -> jax.Array:
    """The maximum, with the whole gradient going to `first` in a tie. A NaN in either comes out."""
    return jnp.where((first >= second) | jnp.isnan(first), first, second)


def _pad(x: jax.Array, axis: int, widths: tuple[int, int]) -> jax.Array:
    return jnp.pad(x, [widths if a == axis else (0, 0) for a in range(4)], constant_values=-jnp.inf)
