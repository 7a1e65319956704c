"""The verdict, what it rests on, and what to do next, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from causal_jax._internal.wording import listed, some
from causal_jax.evidence.cases import COST
from causal_jax.evidence.finding_records import OPEN_SHOWN
from causal_jax.evidence.summary import Shortcut, Summary
from causal_jax.report import advice
from causal_jax.report.evidence_words import evidence, points, subject, why_kept


class Section(NamedTuple):
    """Of one suspect, whose pictures are filed under `key`. `advice` may end in a `command`."""

    key: str
    suspect: Shortcut
    title: str
    evidence: str
    advice: str
    command: str | None = None


class Step(NamedTuple):
    advice: str
    command: str


def headline(summary: Summary) -> str | None:
    """The first sentences of a report, if shortcuts were looked for."""
    if summary.shortcuts is None:
        return None
    removed = [subject(s) for _, s in summary.leading if s.removed]
    done = f" Removed: {listed(removed)}." if removed else ""
    if summary.verdict == "clear":
        return f"Clear: nothing that was examined costs the model 5 points.{done}"
    if summary.verdict == "unclear":
        return f"Unclear: a shortcut can't be ruled out.{done}"
    if kept := [subject(s) for _, s in summary.leading if s.found and not s.removed]:
        return f"Shortcut: the model leans on {listed(kept)}.{done}"
    if summary.verdict == "shortcut":
        return f"Shortcut: the model leans on what it was trained to ignore.{done}"
    was = f"The model was trained to ignore {listed(removed)}. " if removed else ""
    return f"{was}This run is from an earlier release, which gave no verdict; run it again for one."


def grounds(summary: Summary) -> Iterator[str]:
    """What a `clear` covers, or what keeps a verdict `unclear`."""
    if summary.verdict == "clear":
        names = [s.name for s in (*(summary.shortcuts or ()), *(summary.cleared or ()))]
        searched = f"{len(summary.traits or ())} traits were searched for cues that nobody named."
        yield f"Examined: {some(names, 30)}. {searched}" if names else searched
    elif summary.verdict == "unclear":
        left = [f"what is left of {s.name}" for s in summary.shortcuts or () if not _is_settled(s)]
        if names := [*left, *(s.name for s in summary.open or ())]:
            yield f"Still open: {some(names, 12)}."
        yield from (f"{gap[:1].upper()}{gap[1:]}." for gap in summary.gaps or ())
    if summary.weakest_found:
        yield (
            "A cue that was planted as a test was noticed once its states lay "
            f"{summary.weakest_found:g} standard deviations apart. A fainter one can be missed, "
            "and so can one that hardly ever misleads in these examples."
        )


def next_step(summary: Summary, folder: str) -> Step | None:
    """One command for all that is left, as a model without one shortcut turns to the next."""
    if not (names := [s.name for _, s in summary.leading if not s.ignored]):
        return None
    these, them = ("these", "them") if names[1:] else ("this cue", "it")
    verb, ending = "fit a model that ignores", "fit" if summary.judged == "answers" else "ignoring"
    if summary.model or summary.repair:
        verb, ending = (
            "repair the model so that it ignores",
            "again" if summary.repair else "repaired",
        )
    text, out = f"If {these} should not decide the class, {verb} {them}:", f"{folder}-{ending}"
    return Step(text, advice.ignoring(summary, names, out))


def sections(summary: Summary, folder: str) -> list[Section]:
    """Of each shortcut."""
    return [
        Section(f"shortcut.{at}", s, _title(s), evidence(s, summary), *_outcome(s, summary, folder))
        for at, s in summary.leading
    ]


def questions(summary: Summary, folder: str) -> list[Section]:
    """Of the open suspects that matter most."""
    return [
        Section(f"open.{at}", s, _title(s), evidence(s, summary), *_settling(s, summary, folder))
        for at, s in enumerate((summary.open or [])[:OPEN_SHOWN])
    ]


def _title(suspect: Shortcut) -> str:
    about, state = subject(suspect), "a shortcut" if suspect.found else "open"
    if suspect.ignored:
        state = "removed" if suspect.removed else "not shown to be removed"
    return f"{about[:1].upper()}{about[1:]}: {state}"


def _is_settled(shortcut: Shortcut) -> bool:
    return shortcut.remains is not None and abs(shortcut.remains.high) < COST


def _outcome(shortcut: Shortcut, summary: Summary, folder: str) -> tuple[str, str | None]:
    if summary.repair and shortcut.removed:
        return "The repair removed it.", None
    if summary.judged == "answers":
        return "More training examples like those where it misleads would also help.", None
    if not shortcut.ignored:
        return why_kept(shortcut), None
    if shortcut.asked and not shortcut.removed:
        return "You asked to ignore it. Add examples in which it goes with the wrong class.", None
    if shortcut.asked:
        return "You asked to ignore it.", None
    why = (
        "its link to the class differs between your domains"
        if shortcut.unstable
        else "it can't be the cause of the class"
    )
    text = f"It was ignored unasked, as {why}, and the model does as well without it. To keep it:"
    return text, advice.keeping(summary, f"{folder}-plain")


def _settling(suspect: Shortcut, summary: Summary, folder: str) -> tuple[str, str | None]:
    if suspect.cost is None:
        return "Examples in which it goes with the wrong class would settle it.", None
    if suspect.more_examples:
        return (
            f"Its cost is {points(suspect.cost)}. About {suspect.more_examples:,} more examples "
            "should settle it."
        ), None
    text = (
        f"Its cost is {points(suspect.cost)}, but a true cause that comes by degrees has a cost "
        "too, so only you can say. If it should not decide the class:"
    )
    out = f"{folder}-without-{advice.as_folder(suspect.name)}"
    return text, advice.ignoring(summary, [suspect.name], out)
