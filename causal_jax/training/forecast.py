"""Telling the user how long training on images will take, before it is too late to change it."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

from causal_jax._internal import progress
from causal_jax._internal.wording import count
from causal_jax.training.checkpoints import KEEP
from causal_jax.training.setup import Setup

_waiting: contextvars.ContextVar["_Work | None"] = contextvars.ContextVar("waiting", default=None)


@dataclasses.dataclass
class _Work:
    steps: int
    trials: int


@contextlib.contextmanager
def planned(setup: Setup, runs: int, sources: float) -> Iterator[None]:
    """Prints the plan for `runs` searches, and then an estimate once the first steps are timed."""
    work = None
    if setup.trains_on_images:
        work = _Work(runs * setup.trials * setup.steps, setup.trials)
        progress.note(
            f"Plan: {count(runs, 'run')} × {count(setup.trials, 'trial')} × "
            f"{count(setup.steps, 'step')}, or "
            f"{count(round(work.steps * setup.batch_size * sources), 'image')} to train on."
        )
    token = _waiting.set(work)
    try:
        yield
    finally:
        _waiting.reset(token)


def skip(steps: int) -> None:
    """Leaves out of the estimate the steps that a resumed run has already taken."""
    if work := _waiting.get():
        work.steps -= steps


def timed(seconds_a_step: float, checkpoint_bytes: int) -> None:
    """Called by the loop. Only the first call under a plan prints."""
    if (work := _waiting.get()) is None:
        return
    _waiting.set(None)
    progress.note(
        f"Estimate: {duration(work.steps * seconds_a_step)} of training at {seconds_a_step:.2g} s "
        f"a step, and up to {work.trials * KEEP * checkpoint_bytes / 1e6:,.0f} MB of checkpoints "
        "at a time. Validation adds to the time. Fewer --steps, --trials or methods shorten it."
    )


def duration(seconds: float) -> str:
    """A rough length of time.

    >>> duration(40), duration(1500), duration(9e5)
    ('about 40 seconds', 'about 25 minutes', 'about 10 days')
    """
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), units[-1])
    return f"about {count(max(1, round(seconds / size)), name)}"
