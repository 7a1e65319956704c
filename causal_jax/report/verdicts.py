"""The first screen of a report: what the model relies on, how much, and what to do now."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from causal_jax._internal.layout import REVIEW
from causal_jax._internal.wording import class_name, count, listed
from causal_jax.report import advice, repairs
from causal_jax.report.evidence_words import capital, evidence, in_short, misled, subject
from causal_jax.results.summary import Summary
from causal_jax.results.verdict import SuspectRecord


class Card(NamedTuple):
    """One suspect, whose pictures are filed under `key`. An `open` one waits for an answer."""

    key: str
    suspect: SuspectRecord
    state: str
    title: str
    in_short: str
    evidence: str
    misled: str | None
    open: bool


class Step(NamedTuple):
    advice: str
    command: str | None = None


def cards(summary: Summary) -> list[Card]:
    """The shortcuts, what was removed, and then the questions."""
    found = [(f"shortcut.{at}", s, _state(s)) for at, s in summary.leading]
    found += [(f"open.{at}", s, "question") for at, s in enumerate((summary.open or [])[:5])]
    return [
        Card(
            key,
            s,
            state,
            capital(subject(s)),
            in_short(s),
            " ".join(evidence(s, summary)),
            misled(s),
            not (s.ignored or s.asked),
        )
        for key, s, state in found
    ]


def headline(summary: Summary) -> str | None:
    """None if shortcuts were not looked for."""
    if summary.shortcuts is None:
        return None
    if summary.verdict is None:
        return "This run is from an earlier release, which gave no verdict; run it again for one."
    kept = [subject(s) for _, s in summary.leading if s.found and not s.removed]
    shortcut = f"Shortcut: the model relies on {listed(kept or ['what it was trained to ignore'])}."
    if mixed := _confounded(summary):
        told = f"This data cannot tell the class {mixed.gives_away} from {subject(mixed)}."
        return f"{told} {shortcut}" if kept else f"Unclear. {told}"
    if summary.verdict == "shortcut":
        return shortcut
    if summary.verdict == "clear":
        return "Clear: nothing that we can find is left unanswered."
    if asked := len(summary.open or ()):
        return f"Unclear until you answer {count(asked, 'question')}."
    return "Unclear: these examples can't rule out a shortcut."


def grounds(summary: Summary) -> Iterator[str]:
    """What a removal did, what was accepted, and what the search could have missed."""
    old, new = summary.test_before, summary.test
    if old and new and len(new.groups) > len(new.classes) and not summary.repair:
        yield (
            f"With the removal, the worst group of the test split went from "
            f"{old.worst_group.accuracy:.0%} to {new.worst_group.accuracy:.0%}."
        )
    if summary.accepted:
        yield f"You accepted {listed(suspect.name for suspect in summary.accepted)}."
    if summary.waiting:
        yield f"{count(len(summary.waiting), 'lighter question')} will wait for the next round."
    yield from (f"{capital(gap)}." for gap in summary.gaps or ())
    if summary.verdict == "clear":
        what = (
            "faint, or spread over the whole image,"
            if summary.backbone != "features"
            else "faint, or comes by degrees,"
        )
        yield (
            f"We could have missed a cue that is {what} or that always comes with something that "
            "should count. To have one examined, put it in a column."
        )


def next_step(summary: Summary, folder: str, *, images: bool = True) -> Step | None:
    """The one thing to do now."""
    if summary.verdict is None:
        return None
    if summary.repair and summary.repair.undone:
        names = listed(summary.repair.removed)
        return Step(
            f"Add examples in which {names} goes with the wrong class, and repair again. If it is "
            "a true cause, audit the model again and accept it."
        )
    waiting = [card for card in cards(summary) if card.open]
    ignored = [card.suspect.name for card in waiting if card.state == "shortcut"]
    if mixed := _confounded(summary):
        return _for_confounded(mixed, summary, folder)
    if len(waiting) > len(ignored):
        flags = "Add --accept NAME if it should, or --ignore NAME if not, to:"
        lists = "Add its name to `accept` if it should, or to `ignore` if not, in:"
        return Step(
            f"{'Look at each card' if images else 'Read each card'} of the report, and say whether "
            f"that cue should count. {flags if summary.command else lists}",
            advice.answering(summary, ignored, folder, removing=bool(ignored)),
        )
    if ignored or any(s.asked and s.found and not s.ignored for s in summary.shortcuts or ()):
        verb = "Repair the model" if summary.model or summary.repair else "Fit a model"
        return Step(
            f"{verb} without it:", advice.answering(summary, ignored, folder, removing=True)
        )
    if left := [s for _, s in summary.leading if not s.removed]:
        return Step(
            f"Add examples in which {listed(map(subject, left))} goes with the wrong class, or "
            "edit it "
            "out of the images. Training on these examples alone did not show it to be gone."
        )
    return _when_done(summary, folder) if summary.verdict == "clear" else None


def _state(suspect: SuspectRecord) -> str:
    if suspect.removed:
        return "removed"
    return "not removed" if suspect.ignored else "shortcut" if suspect.found else "not settled"


def _confounded(summary: Summary) -> SuspectRecord | None:
    return next(
        (s for s in (*(summary.shortcuts or ()), *(summary.open or ())) if s.gives_away), None
    )


def _for_confounded(suspect: SuspectRecord, summary: Summary, folder: str) -> Step:
    name = class_name(str(suspect.gives_away))
    text = (
        f"Add examples of {name} that are like the other classes in {subject(suspect)}, or of "
        f"other classes that are like {name}. More of the same examples would not help."
    )
    if suspect.asked:
        return Step(text)
    how = f"--accept {shlex.quote(suspect.name)} to"
    return Step(
        f"{text} If it is the class under another name, or its true cause, add "
        f"{how if summary.command else f'{suspect.name!r} to `accept` in'}:",
        advice.answering(summary, [], folder, removing=False),
    )


def _when_done(summary: Summary, folder: str) -> Step | None:
    if summary.repair:
        return Step(f"You are done. The model is in {repairs.home(folder)}.")
    if summary.temperature is not None:
        line = shlex.join(["causal-jax", "export", folder])
        call = 'causal_jax.export(model, out="model.onnx")'
        return Step("You are done. Export the model:", line if folder else call)
    if check := advice.release_check(summary, f"{folder}/{REVIEW}", folder):
        return Step("You are done. To hold a later model to the same answers, give it to:", check)
    return Step("You are done.")
