"""The threads that read and decode files, and the processes that help them on a large machine.

Pillow holds the interpreter lock for about a sixth of a file's time, so threads alone can't use
more than a few cores. The helpers import no JAX, and not the user's script, which therefore needs
no `if __name__ == "__main__"`.
"""

import atexit
import contextlib
import functools
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

FEWEST_FILES, FEWEST_CORES, MOST_HELPERS = 1000, 6, 32
_starting = threading.Lock()


@functools.cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="decode")


def are_helped(files: int) -> bool:
    """Whether a set of this many files is worth starting the helpers."""
    return files >= FEWEST_FILES and _cores() >= FEWEST_CORES


def helped(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)` in a helper. If that fails it runs here, and raises what it would."""
    with _starting:
        idle = _helpers()
    found, helper = tuple[Result, ...](), idle.get()
    try:
        if helper:
            pickle.dump((function, arguments), helper.stdin, protocol=5)
            helper.stdin.flush()
            found = pickle.load(helper.stdout)
    except Exception:  # It is dead, or might give half of this answer to the next question.
        helper = None
    idle.put(helper)
    return found[0] if found else function(*arguments)


@functools.cache
def _cores() -> int:
    import joblib  # It knows a container's quota.

    return int(joblib.cpu_count())


@functools.cache
def _helpers() -> queue.SimpleQueue[Any]:
    idle = queue.SimpleQueue[Any]()
    for _ in range(min(_cores(), MOST_HELPERS)):
        idle.put(_started())
    return idle


def _started() -> subprocess.Popen[bytes] | None:
    """A helper ends when this process does, and a terminal's Ctrl-C does not reach it."""
    try:
        helper = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pipesize=2**18,
            start_new_session=True,
        )
    except OSError:
        return None
    atexit.register(helper.communicate)
    atexit.register(helper.kill)
    return helper


def serve() -> None:
    """A helper's life. An answer is a tuple of the result, or an empty one."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A decoder may print.
    while True:  # Until its input ends.
        (function, arguments), found = pickle.load(sys.stdin.buffer), tuple[Any, ...]()
        with contextlib.suppress(Exception):
            found = (function(*arguments),)
        pickle.dump(found, answers, protocol=5)
        answers.flush()
