"""What a program does and a library must not: choose a backend, join hosts, and handle signals."""

import contextlib
import importlib.util
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import typer

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import printable_lines
from causal_jax.errors import CausalJaxError, DataWarning, InputError, unknown

BACKENDS = ("auto", "cpu", "gpu", "tpu")
HEARTBEAT_SECONDS = 60
"""A host that is silent for this long counts as dead, and the others stop."""
_INSTALL = {
    "gpu": "run `pip install '.[cuda]'` in the checkout for JAX's CUDA build, and check nvidia-smi",
    "tpu": "on a Cloud TPU VM, run `pip install -r requirements-tpu.txt` in the checkout",
}


def application(description: str | None = None) -> typer.Typer:
    """A command line with plain help and errors."""
    return typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=description is not None,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def run_script(command: Callable[..., None], description: str | None) -> None:
    """Runs one function as a program, with its parameters as flags."""
    app = application()
    app.command(help=description)(command)
    run(app)


def run(app: typer.Typer) -> None:
    """Runs `app`. A user's mistake prints one message and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack ±, → or a class's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, DataWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *rest, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            app()
        except (CausalJaxError, PermissionError) as error:
            sys.exit(printable_lines(f"error: {error}"))


@contextlib.contextmanager
def started(backend: str, distributed: str | None = None) -> Iterator[bool]:
    """Starts JAX and shows progress. Yields whether this host is the one that writes results."""
    import jax

    from causal_jax._internal import devices

    _choose(backend, distributed)
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # An entry that a killed run cut short, or a cache that can't be written, costs only time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    lead = devices.is_lead()
    try:
        with progress.showing(lead):
            yield lead
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept; run the same command to go on.", file=sys.stderr)
        raise SystemExit(130) from None
    except Exception as error:
        if jax.process_count() > 1:
            _leave(error, jax.process_index())
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def _leave(error: Exception, host: int) -> None:
    """Exits at once. A normal exit would wait for hosts that are dead, or still at work."""
    print(printable_lines(f"error on host {host}: {error}"), file=sys.stderr)
    if not isinstance(error, CausalJaxError):
        print("If another host has stopped, start all hosts again to resume.", file=sys.stderr)
    sys.stderr.flush()
    os._exit(1)


def _choose(backend: str, distributed: str | None) -> None:
    import jax

    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    fix = f"{_INSTALL.get(backend)}. Or use --backend=cpu"
    absent = f"--backend={backend} found no {backend.upper()}; {fix}"
    if backend == "tpu" and importlib.util.find_spec("libtpu") is None:
        raise InputError(absent)
    if backend == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if distributed or backend == "tpu":
        _join(distributed or "auto")
    try:
        found = jax.default_backend()
    except RuntimeError as error:
        raise InputError(f"JAX could not start ({error}); try --backend=cpu") from error
    if backend not in ("auto", found):
        raise InputError(absent)


def _join(distributed: str) -> None:
    import jax

    options: dict[str, Any] = {"heartbeat_timeout_seconds": HEARTBEAT_SECONDS}
    if distributed != "auto":
        match = re.fullmatch(r"(.+:\d+),(\d+),(\d+)", distributed)
        if not match or int(match[3]) >= int(match[2]):
            raise InputError(
                f"--distributed={distributed} can't be used; give auto, or the first host's "
                "address, the number of hosts and this one's index from 0, as in HOST:1234,2,0"
            )
        options |= {
            "coordinator_address": match[1],
            "coordinator_bind_address": match[1],
            "num_processes": int(match[2]),
            "process_id": int(match[3]),
            "cluster_detection_method": "deactivate",
        }
    try:
        jax.distributed.initialize(**options)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"can't join the other hosts ({error}); give --distributed=ADDRESS:PORT,HOSTS,INDEX"
        ) from error
    # JAX takes SIGTERM for itself here. `started` takes it back, so that a run saves first.
