"""Progress reports. The library is silent unless a display is installed with `showing`."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

from causal_jax._internal.wording import printable_lines

_display: contextvars.ContextVar[Any] = contextvars.ContextVar("display", default=None)


@contextlib.contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    """Draws progress bars and notes on standard error while the block runs."""
    if not enabled or _display.get() is not None:
        yield
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def note(message: str) -> None:
    """Prints one line above the bars."""
    if (display := _display.get()) is not None:
        display.console.print(printable_lines(message), markup=False, soft_wrap=True)


@contextlib.contextmanager
def bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar. In a log file, slow work prints a line a minute."""
    if (display := _display.get()) is None:
        yield lambda count: None
        return
    if not display.tasks:
        display.start()
    task = display.add_task(description, total=total, completed=done)
    noted = display.get_time()

    def advance(count: int) -> None:
        nonlocal done, noted
        done += count
        display.advance(task, count)
        if display.disable and display.get_time() - noted > 60:
            noted = display.get_time()
            note(f"{description}: {done}/{total}")

    try:
        yield advance
    finally:
        display.remove_task(task)
        if not display.tasks and not display.disable:
            display.stop()
