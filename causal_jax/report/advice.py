"""The commands that a report prints. Each runs as it stands, into a folder of its own."""

import re
import shlex
from collections.abc import Sequence

from causal_jax._internal.wording import flag
from causal_jax.algorithms import registry
from causal_jax.errors import InputError
from causal_jax.results.repair_record import WHOLE
from causal_jax.results.summary import Summary


def answering(summary: Summary, ignore: Sequence[str], folder: str, *, removing: bool) -> str:
    """The command for the next round, with the answers so far, and with more to `ignore`."""
    if summary.command is None:
        asked = [
            s.name for s in summary.shortcuts or () if s.asked or (summary.repair and s.ignored)
        ]
        accepted = [suspect.name for suspect in summary.accepted or ()]
        whose = f"{summary.label}=" if summary.label else ""
        said = {"ignore": [*asked, *ignore], "accept": accepted}
        lists = (f"{which}={[whose + name for name in said[which]]!r}" for which in said)
        return in_python(summary, ", ".join(lists), removing=removing)
    flags = (answer(summary, "ignore", name) for name in ignore)
    return " ".join([start(summary, removing=removing), *flags, end(folder)])


def in_python(summary: Summary, arguments: str, *, removing: bool) -> str:
    """The call for the next round, where the data has no path or the reader is in a notebook."""
    return f"causal_jax.{_verb(summary, removing)}(…, {arguments})"


def start(summary: Summary, *, removing: bool) -> str:
    """Such a command, up to its new answers."""
    words, verb = summary.command or [], _verb(summary, removing)
    if verb == "audit":
        words = [*words, *(summary.audited or ())]
    elif verb == "repair":
        done = summary.repair if summary.repair and not summary.repair.undone else None
        asked = {
            suspect.name
            for suspect in summary.shortcuts or ()
            if suspect.asked and "--ignore" in words
        }
        kept = (name for name in (done.removed if done else ()) if name not in asked)
        words = [
            *words,
            *(summary.model or ["--model", "MODEL"]),
            *(w for n in kept for w in ("--ignore", n)),
        ]
        words += ["--fine-tune"] * bool(done and done.trained == WHOLE)
    elif removing and not _can_ignore(summary):
        words = _without(words, ("--method", "--set"))
    return shlex.join(["causal-jax", verb, *words])


def answer(summary: Summary, which: str, name: str) -> str:
    """The flag that gives one answer."""
    return flag(which, f"{summary.label}={name}" if summary.label else name)


def end(folder: str) -> str:
    """
    >>> end("runs/birds"), end("runs/birds-round-2")
    ('--out runs/birds-round-2', '--out runs/birds-round-3')
    """
    match = re.fullmatch(r"(.*?)(?:-round-(\d+))?", folder, re.DOTALL)
    assert match is not None
    return flag("out", f"{match[1]}-round-{int(match[2] or 1) + 1}")


def release_check(summary: Summary, review: str, folder: str) -> str | None:
    """The audit that fails on any cue that is new, or that the `review` rejects."""
    if not (summary.command and summary.audited):
        return None
    words = _without(summary.command, ("--ignore", "--accept", "--review"))
    words += [
        *summary.audited,
        "--review",
        review,
        "--fail-on",
        "unclear",
        "--out",
        f"{folder}-check",
    ]
    return shlex.join(["causal-jax", "audit", *words])


def _verb(summary: Summary, removing: bool) -> str:
    if summary.repair or (removing and summary.model):
        return "repair"
    is_an_audit = summary.audited or (
        summary.judged == "answers" and summary.test and not summary.command
    )
    return "audit" if is_an_audit and not removing else "fit"


def _can_ignore(summary: Summary) -> bool:
    """A method from outside the package is not looked up, as a report runs no one's code."""
    if "--method" not in (summary.command or ()) or ":" in summary.method:
        return True
    try:
        registry.find(summary.method).without_shortcuts(images=False)
    except InputError:
        return False
    return True


def _without(words: list[str], flags: Sequence[str]) -> list[str]:
    places = {at for at, word in enumerate(words) if word in flags}
    return [word for at, word in enumerate(words) if not {at, at - 1} & places]
