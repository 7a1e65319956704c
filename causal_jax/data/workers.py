"""The threads that read and decode files, and the processes that help them on a large machine.

Pillow holds the interpreter lock for about a sixth of a file's time, so threads alone can't use
more than a few cores. The helpers import no JAX, and not the user's script, which therefore needs
no `if __name__ == "__main__"`.
"""

import contextlib
import functools
import pickle
import signal
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

MIN_FILES, MIN_CORES, MAX_HELPERS = 1000, 6, 32
CHUNK = 16
"""The most files in one task. Passing a task to a helper takes about as long as decoding one."""


@functools.cache
def cores() -> int:
    import joblib  # Work on features runs without it.

    return joblib.cpu_count()


@functools.cache
def workers() -> ThreadPoolExecutor:
    """Twice as many threads as helpers, so that each helper has its next task waiting."""
    return ThreadPoolExecutor(cores() * (1 + are_helped(MIN_FILES)), "decode")


def are_helped(files: int) -> bool:
    """Whether a set of this many files is worth starting the helpers."""
    return files >= MIN_FILES and cores() >= MIN_CORES


def chunks(count: int) -> list[slice]:
    """The places of so many files, in tasks that keep every core busy."""
    size = min(max(count // cores(), 1), CHUNK)
    return [slice(start, start + size) for start in range(0, count, size)]


def each(
    function: Callable[[Any], Any], items: Sequence[Any], in_a_helper: bool, into: Any = None
) -> Any:
    """`function` of each item, as a list, or as the rows of the array `into`.

    What fails in a helper runs here, and raises what it would.
    """
    if in_a_helper and (found := _helped(function, items, into)) is not None:
        return found
    found = list(map(function, items))
    return found if into is None or not found else np.stack(found, out=into)


def _helped(function: Callable[[Any], Any], items: Sequence[Any], into: Any) -> Any:
    """The results come back in a file in memory, as all helpers would have to share one pipe."""
    from joblib.externals import loky

    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with contextlib.suppress(BrokenExecutor, OSError):
        helpers = loky.get_reusable_executor(
            min(cores(), MAX_HELPERS),
            timeout=60,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
            env={"OMP_NUM_THREADS": "1"},
        )
        with tempfile.NamedTemporaryFile(dir=in_memory) as file:
            task = function, items, Path.cwd(), Path(file.name), into is not None
            if helpers.submit(_attempt, *task).result():
                return pickle.load(file) if into is None else file.readinto(into) and into
    return None


def _attempt(function: Any, items: Sequence[Any], folder: Path, to: Path, as_rows: bool) -> bool:
    with contextlib.suppress(Exception), contextlib.chdir(folder):  # Ours may not survive pickling.
        found = list(map(function, items))
        return bool(to.write_bytes(b"".join(found) if as_rows else pickle.dumps(found)))
    return False
