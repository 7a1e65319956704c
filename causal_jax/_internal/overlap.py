"""Forms of `map` that keep the host and the devices busy at the same time. All keep the order.

Cores that share one small program spend much of it waiting for each other, so a lone CPU device
takes two at a time. Several devices take one, because they must all run programs in one order.
"""

import collections
import contextlib
import contextvars
import functools
import operator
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


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map(work, items)` for whole jobs, which wait for their own results."""
    return (
        prefetch(work, items, threads=2) if devices.lone_cpu() and items[1:] else map(work, items)
    )


@contextlib.contextmanager
def meanwhile(
    work: Callable[[Item], Result], items: Sequence[Item], *, at_once: bool
) -> Iterator[Callable[[], list[Result]]]:
    """Yields what gives `map(work, items)`. That is done `at_once` with the block, or else before.

    Whoever asks for the results first takes on the items that the other thread has not begun.
    """
    if not (at_once and devices.lone_cpu()):
        yield list(map(work, items)).copy
        return
    pool = futures.ThreadPoolExecutor(1, "meanwhile")
    jobs = [pool.submit(contextvars.copy_context().run, work, item) for item in items]

    def results() -> list[Result]:
        taken = {at: work(items[at]) for at in reversed(range(len(jobs))) if jobs[at].cancel()}
        return [taken[at] if at in taken else job.result() for at, job in enumerate(jobs)]

    try:
        yield results
    finally:
        pool.shutdown(cancel_futures=True)


def together(*jobs: Callable[[], Any], at_once: bool) -> list[Any]:
    """What each job gives. If `at_once`, two threads take them from the two ends."""
    with meanwhile(operator.call, jobs, at_once=at_once) as results:
        return results()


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
