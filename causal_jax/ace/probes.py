"""What the estimators ask of a head: its outputs with one feature moved, and its slopes.

A *background* is a draw of all the features from their intervals. Every feature and every example
shares the same backgrounds, so most of the sampling noise cancels in their differences.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from causal_jax._internal import devices
from causal_jax.errors import InputError
from causal_jax.head import Classify, Head

# The values in one chunk of head inputs: a CPU's cache sets the one, filling a device the other.
_CPU_CHUNK = 2**19
_ACCELERATOR_CHUNK = 2**25


def draw_backgrounds(
    key: Array, center: Float[Array, " features"], radius: Array, draws: int
) -> Float[Array, "draws features"]:
    """Uniform draws on `center ± radius` (eq. 24), in neighbouring pairs that mirror each other."""
    half = jax.random.uniform(key, (-(-draws // 2), len(center)), center.dtype, -1, 1)
    unit = jnp.stack([half, -half], axis=1).reshape(-1, len(center))[:draws]
    return center[None] + radius[None] * unit


def effects(
    head: Classify,
    backgrounds: Float[Array, "draws features"],
    values: Float[Array, "n features"],
    *,
    origins: Float[Array, "draws features"],
) -> Float[Array, "n features classes"]:
    """The mean change in the outputs as feature k of draw d moves `values[i, k] − origins[d, k]`.

    With the backgrounds as origins, that is the intervention `do(z^k = values[i, k])`.
    """
    kernel, hidden, tail = _split(head, backgrounds)
    before = _outputs(tail, hidden)
    size = (_CPU_CHUNK if devices.on_cpu() else _ACCELERATOR_CHUNK) // hidden.size

    def of_feature(row: Array, origin: Array, column: Array) -> Array:
        # `row` is the feature's row of the kernel, or its index if the head has no kernel.
        direction = jax.nn.one_hot(row, hidden.shape[1]) if kernel is None else row

        def of_value(value: Array) -> Array:
            moved = hidden + (value - origin)[:, None] * direction[None]
            return (_outputs(tail, moved) - before).mean(0)

        return _map_in_chunks(of_value, (column,), size)

    rows = jnp.arange(values.shape[1]) if kernel is None else kernel
    by_feature = _map_in_chunks(
        of_feature, (rows, origins.T, values.T), size // max(len(values), 1)
    )
    return by_feature.swapaxes(0, 1)


def mean_jacobian(
    head: Classify, backgrounds: Float[Array, "draws features"]
) -> Float[Array, "features classes"]:
    """The slope of each output in each feature, averaged over the backgrounds."""
    kernel, hidden, tail = _split(head, backgrounds)
    outputs = _outputs(tail, hidden)
    # shard_map would sum a slope over the devices if its output varied and its input did not.
    hidden = hidden + jnp.zeros_like(outputs[:, :1])

    def of_class(choice: Array) -> Array:
        return jax.grad(lambda at: (_outputs(tail, at) * choice[None]).sum())(hidden).mean(0)

    slopes = jax.vmap(of_class, out_axes=1)(jnp.eye(outputs.shape[1], dtype=outputs.dtype))
    return slopes if kernel is None else kernel @ slopes


def _split(head: Classify, backgrounds: Array) -> tuple[Array | None, Array, Classify]:
    """The first layer's kernel if there is one, that layer's outputs, and the rest of the head.

    Moving one feature shifts a linear layer's output along one row of its kernel, so that layer
    runs once for each background, not once for each intervention.
    """
    if not isinstance(head, Head):
        return None, backgrounds, head
    hidden = Head(head.kernel, head.bias)(backgrounds)
    return jnp.asarray(head.kernel), hidden, jnp.asarray if head.tail is None else head.tail


def _outputs(tail: Classify, hidden: Array) -> Array:
    outputs = tail(hidden)
    if jnp.ndim(outputs) != 2 or len(outputs) != len(hidden):
        raise InputError(
            f"the head gave shape {jnp.shape(outputs)} for {len(hidden)} rows; it must map "
            "[n, features] to [n, classes]"
        )
    return outputs.astype(hidden.dtype)


def _map_in_chunks(function: Callable[..., Array], arrays: tuple[Any, ...], size: int) -> Array:
    """`vmap` over `size` rows at a time. The gradient recomputes each chunk and stores none."""
    if len(arrays[0]) <= max(size, 1):
        return jax.vmap(function)(*arrays)
    recomputed = jax.checkpoint(lambda row: function(*row), prevent_cse=False)
    return jax.lax.map(recomputed, arrays, batch_size=max(size, 1))
