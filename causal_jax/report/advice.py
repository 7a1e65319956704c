"""The commands that a report prints. Each runs as it stands, into a folder of its own."""

import re
import shlex
from collections.abc import Sequence

from causal_jax.algorithms import registry
from causal_jax.errors import InputError
from causal_jax.evidence.summary import WHOLE, Summary


def ignoring(summary: Summary, names: Sequence[str], out: str) -> str:
    """The command that fits or repairs on the same data, without these suspects too."""
    names = [f"{summary.label}={name}" if summary.label else name for name in names]
    if summary.command is None:
        asked = [shortcut.name for shortcut in summary.shortcuts or () if shortcut.asked]
        call = "repair" if summary.repair or summary.model else "fit"
        return f"causal_jax.{call}(…, ignore={[*(_repaired(summary) or asked), *names]!r})"
    if summary.model:
        flags = (word for name in (*_repaired(summary), *names) for word in ("--ignore", name))
        tuned = ["--fine-tune"] if summary.repair and summary.repair.trained == WHOLE else []
        return shlex.join(
            ["causal-jax", "repair", *summary.command, *summary.model, *flags, *tuned, "--out", out]
        )
    words = summary.command if _can_ignore(summary) else _without_the_method(summary.command)
    return _fit([*words, *(word for name in names for word in ("--ignore", name))], out)


def keeping(summary: Summary, out: str) -> str:
    """The command that removes nothing unasked."""
    if summary.command is None:
        return "causal_jax.fit(…, settings={'remove': 'never'})"
    return _fit([*summary.command, "--set", "remove=never"], out)


def as_folder(name: str) -> str:
    """
    >>> as_folder("column:scanner / model")
    'column-scanner-model'
    """
    return re.sub(r"\W+", "-", name).strip("-")


def _repaired(summary: Summary) -> list[str]:
    return summary.repair.removed if summary.repair and not summary.repair.undone else []


def _fit(words: Sequence[str], out: str) -> str:
    return shlex.join(["causal-jax", "fit", *words, "--out", out])


def _can_ignore(summary: Summary) -> bool:
    """A method from outside the package is not looked up, as a report runs no one's code."""
    if "--method" not in (summary.command or ()) or ":" in summary.method:
        return True
    try:
        registry.find(summary.method).without_shortcuts(images=False)
    except InputError:
        return False
    return True


def _without_the_method(words: list[str]) -> list[str]:
    flags = {at for at, word in enumerate(words) if word in ("--method", "--set")}
    return [word for at, word in enumerate(words) if not {at, at - 1} & flags]
