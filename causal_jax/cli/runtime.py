"""What a program does and a library must not: print its errors, and handle signals."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import typer

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import printable_lines
from causal_jax.errors import CausalJaxError, DataWarning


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
    # Imports make objects by the million, and sweeping those for cycles takes a fifth of the time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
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
    from causal_jax.cli import backends

    backends.choose(backend, distributed)
    keep_compiled_programs(jax.config, jax.process_count(), on_cpu=devices.on_cpu())
    # An entry that a killed run cut short, or a cache that can't be written, costs only time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    # Joining hosts gives SIGTERM to JAX. It is taken back, so that a run saves first.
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


def keep_compiled_programs(config: Any, hosts: int, *, on_cpu: bool) -> None:
    """Only the lead writes them, so several hosts need a folder that the user says they share.

    Otherwise one host loads a program while the others compile it. GPUs then hang, as they tune
    their kernels together. CPUs crash, as the two programs don't match each other's exchanges.
    """
    named = config.values["jax_compilation_cache_dir"]
    if hosts > 1 and (on_cpu or not named):
        config.update("jax_enable_compilation_cache", False)
    elif not named:
        config.update("jax_compilation_cache_dir", str(storage.cache_folder() / "compiled"))
        config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _leave(error: Exception, host: int) -> None:
    """Exits at once. A normal exit would wait for hosts that are dead, or still at work."""
    print(printable_lines(f"error on host {host}: {error}"), file=sys.stderr)
    if not isinstance(error, CausalJaxError):
        print("If another host has stopped, start all hosts again to resume.", file=sys.stderr)
    sys.stderr.flush()
    os._exit(1)
