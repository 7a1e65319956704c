"""Phrases that messages share."""

import warnings
from collections.abc import Iterable

from causal_jax.errors import DataWarning


def warn(message: str) -> None:
    """Tells the user of something that was skipped or interpreted."""
    warnings.warn(message, DataWarning, stacklevel=3)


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


def printable(text: str) -> str:
    """`text` with a space for each character that would steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
