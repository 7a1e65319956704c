"""Choosing JAX's backend, and joining the other hosts."""

import contextlib
import importlib.util
import os
import re
from typing import Any

import jax

from causal_jax.cli import launchers
from causal_jax.errors import InputError, unknown

BACKENDS = ("auto", "cpu", "gpu", "tpu")
HEARTBEAT_SECONDS = 60
"""A host that is silent for this long counts as dead, and the others stop."""
_INSTALL = {
    "gpu": "run `pip install '.[cuda]'` in the checkout for JAX's CUDA 12 build, or '.[cuda13]', "
    "and check nvidia-smi",
    "tpu": "on a Cloud TPU VM, install requirements-tpu.txt as docs/accelerators.md shows",
}
_BY_HAND = "give --distributed=ADDRESS:PORT,HOSTS,INDEX"
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")


def choose(backend: str, distributed: str | None) -> None:
    """Starts JAX on `backend`. One that is missing is an error, and never a silent fallback."""
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    fix = f"{_INSTALL.get(backend)}. Or use --backend=cpu"
    absent = f"--backend={backend} found no {backend.upper()}; {fix}"
    may_be_tpu = backend in ("auto", "tpu") and importlib.util.find_spec("libtpu") is not None
    if backend == "tpu" and not may_be_tpu:
        raise InputError(absent)
    if backend == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if distributed:
        _join(distributed)
    elif may_be_tpu:
        # On a slice this finds the other hosts. A lone VM, or a container, may have no cluster.
        with contextlib.suppress(InputError):
            _join("auto")
    try:
        found = jax.default_backend()
    except RuntimeError as error:
        raise InputError(f"JAX could not start ({error}); try --backend=cpu") from error
    if backend not in ("auto", found):
        raise InputError(absent)
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise InputError(f"this is one of several hosts, and the others were not found; {_BY_HAND}")


def _join(distributed: str) -> None:
    options: dict[str, Any] = {"heartbeat_timeout_seconds": HEARTBEAT_SECONDS}
    if distributed == "auto":
        options |= launchers.options_for(os.environ)
    else:
        match = re.fullmatch(r"(.+:\d+),(\d+),(\d+)", distributed)
        if not match or int(match[3]) >= int(match[2]):
            raise InputError(
                f"--distributed={distributed} can't be used; give auto, or the first host's "
                "address, the number of hosts and this one's index from 0, as in HOST:1234,2,0"
            )
        options |= {
            "coordinator_address": match[1],
            "num_processes": int(match[2]),
            "process_id": int(match[3]),
            "cluster_detection_method": "deactivate",
        }
        # Otherwise JAX listens on every interface. A host's own name is loopback on Debian.
        if _LOOPBACK.fullmatch(match[1]):
            options["coordinator_bind_address"] = match[1]
    try:
        jax.distributed.initialize(**options)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"can't join the other hosts ({error}); {_BY_HAND}") from error
