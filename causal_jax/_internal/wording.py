"""Phrases that messages share."""

import contextlib
import contextvars
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator

from causal_jax.errors import DataWarning

_heard: contextvars.ContextVar[tuple[list[str], bool] | None] = contextvars.ContextVar(
    "heard", default=None
)


def warn(message: str) -> None:
    """Tells the user of something that was skipped or interpreted."""
    heard, quiet = _heard.get() or ([], False)
    if message not in heard:
        heard.append(message)
        if not quiet:
            warnings.warn(printable_lines(message), DataWarning, stacklevel=3)


@contextlib.contextmanager
def recording(*, quiet: bool = False) -> Iterator[list[str]]:
    """Yields a list of what `warn` is told in the block. If `quiet`, the user is not told."""
    token = _heard.set((heard := list[str](), quiet))
    try:
        yield heard
    finally:
        _heard.reset(token)


def count(number: int, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "image"), count(1200, "image")
    ('1 image', '1,200 images')
    """
    return f"{number:,} {noun}" + "s" * (number != 1)


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few of `items`.

    >>> some("abcd", limit=2)
    'a, b and 2 more'
    """
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def listed(items: Iterable[object]) -> str:
    """`a, b and c`."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def flag(name: str, value: object) -> str:
    """A flag that can be pasted into a shell.

    >>> flag("column", "label=Finding (main)")
    "--column 'label=Finding (main)'"
    """
    return f"--{name} {shlex.quote(str(value))}"


def printable(text: str) -> str:
    """`text` with a space for each character that would steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def printable_lines(text: str) -> str:
    """The same, with its line breaks kept."""
    return "\n".join(map(printable, text.split("\n")))


def class_name(name: str) -> str:
    """A class as a reader knows it for one.

    >>> class_name("0"), class_name("heron")
    ('class 0', 'heron')
    """
    return f"class {name}" if name.isdecimal() else name


def inert(cell: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    >>> inert("=1+1"), inert("-15"), inert("dog")
    ("'=1+1", '-15', 'dog')
    """
    is_formula = cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"[+-]\d+(\.\d*)?", cell)
    return f"'{cell}" if is_formula else cell
