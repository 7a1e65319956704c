"""Forms of `map` that keep the host and the devices busy at the same time. All keep the order.

Cores that share one small program spend much of it waiting for each other, so a lone CPU device
takes two at a time. Several devices take one, because they must all run programs in one order.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import Any, TypeVar

import jax

from causal_jax._internal import devices

Item = TypeVar("Item")
Result = TypeVar("Result")

AHEAD = 2


def prefetch(
    load: Callable[[Item], Result], items: Iterable[Item], threads: int = 1
) -> Iterator[Result]:
    """`map(load, items)`, computed a few items ahead on other threads."""
    with futures.ThreadPoolExecutor(threads, "prefetch") as pool:
        yield from _on(pool, load, items)


def queued(start: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map(start, items)` for a function that only queues a program on the devices."""
    if devices.lone_cpu() and items[1:]:
        return _on(_runners(), lambda item: jax.block_until_ready(start(item)), items)
    return _one_ahead(map(start, items))


def fed(
    start: Callable[[Any], Result], load: Callable[[Item], Any], items: Sequence[Item]
) -> Iterator[Result]:
    """`queued`, on what `load` gives. Loading runs ahead on other threads, as starting may not."""
    if devices.lone_cpu() or not items[1:]:
        return queued(lambda item: start(load(item)), items)
    return _one_ahead(map(start, prefetch(load, items, threads=2)))


@functools.cache
def _runners() -> futures.Executor:
    """These threads last, because a new one must fault its memory in afresh."""
    return futures.ThreadPoolExecutor(2, "runner")


def _on(
    pool: futures.Executor, function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    pending: collections.deque[futures.Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        futures.wait([future for future in pending if not future.cancel()])


def _one_ahead(results: Iterable[Result]) -> Iterator[Result]:
    waiting: list[Result] = []
    for result in results:
        yield from waiting
        waiting = [result]
    yield from waiting
