"""Finding out whether a CPU runs a frozen transformer faster in bfloat16.

That depends on the processor's units and on XLA's kernels for them, so it is timed. The answer is
kept, so that a machine always gives the same features.
"""

import contextlib
import dataclasses
import functools
import platform
import timeit

import jax
import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax.backbones.backbone import Backbone
from causal_jax.errors import InputError, StorageError
from causal_jax.models.precision import narrowed, run_in

FORMAT_VERSION = 1
MIN_SPEED_UP = 1.2
"""How many times as fast bfloat16 must be. With no units for it, it is slower."""
NARROWEST = 256
"""A narrower transformer spends too little of its time on products to gain."""


def dtype_for(backbone: Backbone, precision: str) -> str:
    """The type that a frozen backbone computes in. Several hosts could disagree, so none times."""
    if precision != "auto" or not devices.on_cpu() or jax.process_count() > 1:
        return devices.compute_dtype(precision)
    is_wide = "heads" in dict(backbone.config.layout) and backbone.grid[2] >= NARROWEST
    return "bfloat16" if is_wide and _gain_here(backbone) >= MIN_SPEED_UP else "float32"


def _gain_here(backbone: Backbone) -> float:
    key = [platform.node(), jax.__version__, dataclasses.asdict(backbone.config)]
    file = storage.cache_folder() / "timed" / f"{storage.fingerprint(key)}.json"
    with contextlib.suppress(InputError, OSError):
        return storage.read_json(file, newest=FORMAT_VERSION)["gain"]
    gain = seconds_a_layer(backbone, "float32") / seconds_a_layer(backbone, "bfloat16")
    if gain >= MIN_SPEED_UP:
        progress.note(f"Using bfloat16, which is {gain:.1f} times as fast on this processor")
    with contextlib.suppress(StorageError):
        storage.write_json(file, {"format_version": FORMAT_VERSION, "gain": gain})
    return gain


def seconds_a_layer(backbone: Backbone, dtype: str) -> float:
    """The least of several timings of a transformer's first layer, on a CPU's batch."""
    rows, columns, width = backbone.grid
    layer = narrowed(dtype, backbone.net.layers[0])  # type: ignore[attr-defined]
    given = jax.device_put((layer, np.ones((4, rows * columns, width), np.float32)))
    call = jax.jit(functools.partial(run_in, dtype))
    return min(timeit.repeat(lambda: call(*given).block_until_ready(), number=1, repeat=6))
