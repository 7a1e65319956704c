"""Running a function over data of any size, without holding the data in memory."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices, meshes, overlap


def batch_size_for(shape: tuple[int, ...]) -> int:
    """How many inputs of `shape` to evaluate at once. A CPU is fastest while they fit its cache."""
    if len(shape) == 1:
        return devices.round_up(1024 if devices.on_cpu() else 8192)
    pixels = 2**17 if devices.on_cpu() else 2**23 * jax.device_count()
    return devices.round_up(min(max(pixels // (shape[0] * shape[1]), 4), 4096))


def map_batches(
    function: Callable[[jax.Array], Any], inputs: Any, rows: np.ndarray, size: int | None = None
) -> Iterator[Any]:
    """Applies `function` to `inputs[rows]` on all devices, and yields one result a batch.

    Every batch has the same shape, so `function` compiles once. Each host reads only its share.
    """
    size = devices.round_up(size or (1 if len(inputs) == 1 else batch_size_for(inputs.shape[1:])))
    batches = [rows[start : start + size] for start in range(0, len(rows), size)]

    def load(batch: np.ndarray) -> np.ndarray:
        return inputs[devices.pad(batch, size)[devices.local_rows(size)]]

    @meshes.only(None)
    def start(mine: np.ndarray) -> Any:
        return function(devices.shard_local(mine))

    for batch, result in zip(batches, overlap.fed(start, load, batches), strict=True):
        yield jax.tree.map(operator.itemgetter(slice(len(batch))), devices.to_host(result))
