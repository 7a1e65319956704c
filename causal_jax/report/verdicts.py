"""What was found of each shortcut, what it costs and what to do, in plain words."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from causal_jax._internal.wording import listed
from causal_jax.evidence.summary import Estimate, Shortcut, Summary, Swaps
from causal_jax.suspects.registry import kind_of


class Verdict(NamedTuple):
    """Of one shortcut: its `title`, the `evidence`, and `advice` that may end in a `command`."""

    title: str
    evidence: str
    advice: str
    command: str | None


def subject(shortcut: Shortcut) -> str:
    """The shortcut as a noun phrase."""
    phrase = kind_of(shortcut.name).subject(shortcut.name)
    return (
        f"{phrase} (model-labelled: “{shortcut.description}”)" if shortcut.description else phrase
    )


def headline(summary: Summary) -> str | None:
    """The first sentence of a report, if shortcuts were looked for."""
    if summary.shortcuts is None:
        return None
    removed = [subject(s) for _, s in summary.leading if s.removed]
    kept = [subject(s) for _, s in summary.leading if not s.removed]
    sentences = [f"The model was trained to ignore {listed(removed)}."] if removed else []
    if kept:
        sentences.append(
            f"{'It may still lean' if removed else 'The model leans'} on {listed(kept)}."
        )
    if not (sentences or summary.cleared):
        return "There was nothing to test for shortcuts."
    return " ".join(sentences) or "No shortcut was found."


def verdict(shortcut: Shortcut, summary: Summary, folder: str) -> Verdict:
    """`folder` holds the run, and is used to name that of the next."""
    about = subject(shortcut)
    title = f"{about[:1].upper()}{about[1:]}: {'removed' if shortcut.removed else 'not removed'}"
    evidence = " ".join(_evidence(shortcut, summary))
    if summary.judged == "answers":
        advice = (
            "If it should not decide the class, train on more examples like those where it "
            "misleads, or fit a model that ignores it:"
        )
        command = again(summary, f"{folder}-fit", "--ignore", shortcut.name)
        return Verdict(
            title.partition(": not")[0], " ".join(_sway(shortcut, summary)), advice, command
        )
    if shortcut.asked:
        return Verdict(title, evidence, "It was removed because you asked.", None)
    if shortcut.removed:
        advice = (
            "It was removed because its link to the class differs between your domains, and the "
            "rest of the data is enough without it. If it is a true cause of the class, keep it:"
        )
        return Verdict(
            title, evidence, advice, again(summary, f"{folder}-plain", "--set", "remove=never")
        )
    advice = f"{_why_kept(shortcut, summary)} If it should not decide the class, fit without it:"
    return Verdict(
        title, evidence, advice, again(summary, f"{folder}-ignoring", "--ignore", shortcut.name)
    )


def again(summary: Summary, out: str, *more: str) -> str:
    """The command that fits on the same data, with `more` flags."""
    if summary.command is None:
        value = {"remove": "never"} if more[0] == "--set" else more[-1]
        keyword = {"--set": "settings", "--ignore": "ignore"}.get(more[0])
        return f"causal_jax.fit(…, {f'{keyword}={value!r}' if keyword else f'{more[0][2:]}=True'})"
    return shlex.join(["causal-jax", "fit", *summary.command, *more, "--out", out])


def _with_interval(share: Estimate) -> str:
    return f"{share.value:.0%} (95% interval: {100 * share.low:.0f} to {100 * share.high:.0f})"


def _evidence(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    by_source = shortcut.alone_by_source
    text = f"By itself it gives the class {shortcut.alone.value:.0%} of the time"
    if shortcut.unstable:
        best, worst = (pick(by_source, key=by_source.__getitem__) for pick in (max, min))
        text += f": {by_source[best]:.0%} in {best}, but {by_source[worst]:.0%} in {worst}"
    yield f"{text}. Guessing gives {1 / len(summary.classes):.0%}."
    yield from _twins(shortcut, summary)
    if shortcut.segments:
        yield f"It shows in segment {', '.join(map(str, shortcut.segments))}."
    model = "A plain classifier" if summary.judged == "linear head" else "The model"
    model = "Before the removal, the model" if shortcut.removed and model == "The model" else model
    if shortcut.conflicting is None:
        yield "It never points to the wrong class here, so what it would cost can't be measured."
        return
    yield (
        f"{model} is right on {shortcut.accuracy.value:.0%} of examples, and on "
        f"{_with_interval(shortcut.conflicting)} of the {shortcut.conflicts:,} where it "
        "points to the wrong class."
    )
    if shortcut.without and shortcut.without.conflicting:
        yield (
            f"Trained to ignore it, the same classifier gets {shortcut.without.accuracy.value:.0%} "
            f"and {shortcut.without.conflicting.value:.0%}."
        )
    if not shortcut.found:
        yield "That is too little evidence to call it a shortcut."


def _twins(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    if twins := [s.name for s in summary.shortcuts or () if s.twin_of == shortcut.name]:
        yield f"These data can't tell it from {listed(twins)}, which --ignore also takes."


def _sway(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    """The evidence against a model that we did not train."""
    if shortcut.conflicting and shortcut.cost:
        yield (
            "Among examples of one class, the model's answers move with it. The model is right on "
            f"{shortcut.conflicting.value + shortcut.cost.value:.0%} of examples where it pushes "
            f"towards the true class, and on {_with_interval(shortcut.conflicting)} of the "
            f"{shortcut.conflicts:,} where it pushes away."
        )
    if summary.swaps and summary.swaps.of == shortcut.name:
        yield swapped(summary.swaps)
    yield from _twins(shortcut, summary)


def swapped(swaps: Swaps) -> str:
    return (
        f"When {swaps.examples:,} objects were pasted onto backgrounds from their own class, the "
        f"model got {swaps.same_class.value:.0%} right; on backgrounds from another class, "
        f"{swaps.other_class.value:.0%}."
    )


def _why_kept(shortcut: Shortcut, summary: Summary) -> str:
    without = shortcut.without
    if shortcut.instability is None:
        return "With one domain, nothing in the data can tell a shortcut from a true cause."
    if not shortcut.unstable:
        return "Its link to the class is much the same in every domain, as a true cause's is."
    if without and not without.sufficient:
        before, after = without.worst_source
        return (
            f"It may be a true cause: without it the worst domain goes from {before:.0%} to "
            f"{after:.0%}, and a real loss can't be ruled out."
        )
    if without and not without.gains:
        return "Removing it brought no clear gain."
    if shortcut.parts and kind_of(shortcut.name).tells_the_class:
        return "It lies on the object, so it could be the cause itself."
    return "Its link to the class differs between domains, but this run removes nothing unasked."
