"""Spreading arrays over every device and host, with JAX's own sharding.

Weights are replicated and examples are split along one axis. Every host runs the same program, and
`to_host` gives each of them the whole result. Nothing here starts a backend until it is called.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import threadpoolctl
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from causal_jax.errors import unknown

AXIS = "examples"
PRECISIONS = ("float32", "bfloat16", "auto")


@functools.cache
def mesh() -> Mesh:
    """All devices in a line, ordered so that each host holds one run of neighbouring rows."""
    ordered = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


def sharding(axis: int | None = None) -> NamedSharding:
    """Splits an array along `axis`, or replicates it if `axis` is None."""
    spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, AXIS)
    return NamedSharding(mesh(), spec)


def round_up(size: int) -> int:
    """The least multiple of the device count that holds `size` rows."""
    return -(-size // mesh().size) * mesh().size


def pad(rows: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """Lengthens `axis` to `size` by repeating the last row. The caller drops the copies."""
    if rows.shape[axis] == size:
        return rows
    return np.take(rows, np.minimum(np.arange(size), rows.shape[axis] - 1), axis=axis)


def local_rows(size: int) -> slice:
    """This host's part of `size` rows, a multiple of the device count."""
    share = size // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """An array that starts on a cache line, which a CPU device reads without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def shard_local(rows: np.ndarray, axis: int = 0) -> jax.Array:
    """Joins every host's `local_rows` into one array split along `axis`."""
    if jax.process_count() == 1:
        return jax.device_put(rows, sharding(axis))
    return jax.make_array_from_process_local_data(sharding(axis), rows)


def shard(rows: np.ndarray, axis: int = 0) -> jax.Array:
    """Splits an array that every host holds whole. Its `axis` must divide by the device count."""
    return shard_local(rows[(slice(None),) * axis + (local_rows(rows.shape[axis]),)], axis)


def replicate(tree: Any) -> Any:
    """Copies a pytree that every host holds to every device."""
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding())

    def place(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            return leaf
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            data = place(jax.random.key_data(leaf))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))
        whole = np.asarray(jnp.asarray(leaf))
        return jax.make_array_from_callback(whole.shape, sharding(), lambda index: whole[index])

    return jax.tree.map(place, tree)


def to_host(tree: Any) -> Any:
    """The whole of every array in a pytree, as NumPy, on every host."""

    def fetch(leaf: Any) -> np.ndarray:
        if isinstance(leaf, jax.Array) and not leaf.is_fully_addressable:
            if not leaf.is_fully_replicated:
                leaf = jax.jit(_identity, out_shardings=sharding())(leaf)
            leaf = leaf.addressable_data(0)
        return np.asarray(leaf)

    return jax.tree.map(fetch, tree)


def _identity(array: jax.Array) -> jax.Array:
    return array


def from_all_hosts(value: np.ndarray) -> np.ndarray:
    """Stacks every host's `value` along a new first axis. All hosts must call it."""
    if jax.process_count() == 1:
        return value[None]
    copies = jax.local_device_count()
    return to_host(shard_local(np.stack([value] * copies)))[::copies]


def is_lead() -> bool:
    """Whether this is the one host that writes results."""
    return jax.process_index() == 0


def on_cpu() -> bool:
    """Whether the default backend is the CPU, where small batches and caches matter."""
    return jax.default_backend() == "cpu"


def lone_cpu() -> bool:
    """Whether that is the only device, so that work needs no order and NumPy can take its place."""
    return on_cpu() and jax.device_count() == 1


def compute_dtype(precision: str) -> str:
    """Resolves `auto`: bfloat16 on TPUs and on GPUs with bfloat16 units, else float32."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision != "auto":
        return precision
    device = jax.local_devices()[0]
    capability = str(getattr(device, "compute_capability", "0")).split(".")[0]
    fast = device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)
    return "bfloat16" if fast else "float32"


@contextlib.contextmanager
def given_the_cores() -> Iterator[None]:
    """Keeps NumPy's and SciPy's products to one thread. Their others would spin while XLA works."""
    with threadpoolctl.threadpool_limits(1, "blas"):
        yield
