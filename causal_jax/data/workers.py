"""The threads that read and decode files, and the processes that help them on a large machine.

Pillow holds the interpreter lock for about a sixth of a file's time, so threads alone can't use
more than a few cores. The helpers import no JAX, and not the user's script, which therefore needs
no `if __name__ == "__main__"`.
"""

import contextlib
import functools
import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
from joblib.externals import loky

Result = TypeVar("Result")

MIN_FILES, MIN_CORES, MAX_HELPERS = 1000, 6, 32
_cores = functools.cache(joblib.cpu_count)


@functools.cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="decode")


def are_helped(files: int) -> bool:
    """Whether a set of this many files is worth starting the helpers."""
    return files >= MIN_FILES and _cores() >= MIN_CORES


def helped(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)` in a helper. If that fails it runs here, and raises what it would."""
    with contextlib.suppress(BrokenExecutor, OSError):
        helpers = loky.get_reusable_executor(
            min(_cores(), MAX_HELPERS),
            timeout=60,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env={"OMP_NUM_THREADS": "1"},
        )
        if found := helpers.submit(_attempt, function, *arguments).result():
            return found[0]
    return function(*arguments)


def _attempt(function: Callable[..., Result], *arguments: Any) -> list[Result]:
    with contextlib.suppress(Exception):  # An exception of ours may not survive pickling.
        return [function(*arguments)]
    return []
