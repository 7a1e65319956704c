"""Keeping small linear algebra on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. On a small problem that goes back and
forth between the two, they take the cores from each other, and it runs at half the speed.
"""

import contextlib
import functools
import importlib
import math

from threadpoolctl import ThreadpoolController

SMALL = 2**24
"""The values of a matrix from which more threads are worth it, with up to `FEW` classes."""
FEW = 8


def is_small(shape: tuple[int, ...], classes: int) -> bool:
    return math.prod(shape) * max(1, classes / FEW) < SMALL


def threads_for(shape: tuple[int, ...], classes: int) -> contextlib.AbstractContextManager[object]:
    """The context in which to fit heads on a matrix of this shape."""
    if not is_small(shape, classes):
        return contextlib.nullcontext()
    return _libraries().limit(limits=1, user_api="blas")


def is_held() -> bool:
    """Whether it runs on one thread now, which leaves a core for other work."""
    return all(each["num_threads"] == 1 for each in _libraries().select(user_api="blas").info())


@functools.cache
def _libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # Only a library that is loaded can be limited.
    return ThreadpoolController()
