"""What an audit shows, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from causal_jax._internal.wording import listed
from causal_jax.audit.result import Audit
from causal_jax.audit.shortcuts import shortcuts
from causal_jax.audit.summary import Summary, mean_accuracy


class Finding(NamedTuple):
    """A sentence or two. `warning` marks one that asks the reader to act."""

    text: str
    warning: bool = False


def findings(audit: Audit) -> list[Finding]:
    """The findings, the most useful first."""
    summary = audit.summary
    concerns = [Finding(f"{c[:1].upper()}{c[1:]}.", True) for c in summary.concerns]
    return [
        *_accuracy(summary),
        *_cues(audit),
        *_segments(summary),
        *_weakest(summary),
        *concerns,
    ]


def _accuracy(summary: Summary) -> Iterator[Finding]:
    seen = f"{mean_accuracy(summary.sources):.1%}"
    if not (unseen := summary.unseen):
        yield Finding(f"Accuracy on the scored examples is {seen}. No unseen domain was tested.")
        return
    mean, worst = mean_accuracy(unseen), min(unseen, key=lambda name: unseen[name].accuracy)
    if summary.unseen_by == "targets":
        text = f"Accuracy on unseen domains ({listed(list(unseen))}) is {mean:.1%}"
    else:
        text = f"Expect about {mean:.0%} on a new domain, judging by leaving each one out in turn"
    text += f"; on held-out source data it is {seen}."
    if len(unseen) > 1:
        text += f" The hardest is {worst}, at {unseen[worst].accuracy:.1%}."
    yield Finding(text)


def _cues(audit: Audit) -> Iterator[Finding]:
    if (scores := audit.scores) is None or len(scores.domains) < 2:
        return
    found = sorted(shortcuts(audit), key=lambda s: (not s.place, s.worst[1] - s.best[1]))
    for row, best, worst, place in found:
        segment, kept = row < len(scores.segments), audit.summary.segments
        text = (
            f"{f'Segment {row}' if segment else 'A cue'} looks like a shortcut in {best[0]}: alone "
            f"it gives the class for {best[1]:.0%} of examples there, but for {worst[1]:.0%} in "
            f"{worst[0]} (guessing gives {1 / len(audit.summary.classes):.0%})."
        )
        if place:
            text += f" It responds most to the {place} of the picture."
        if kept and segment:
            text += " The model uses it." if row in kept.kept else " The model leaves it out."
        yield Finding(text, True)
    if not found:
        yield Finding("No segment is sufficient in one source and useless in another.")


def _segments(summary: Summary) -> Iterator[Finding]:
    if summary.segments is None:
        return
    kept, count = sorted(summary.segments.kept), len(summary.segments.alone)
    domains = summary.unseen or summary.sources
    where = "unseen domains" if summary.unseen else "the sources"
    ours, every, random, bottom = (
        mean_accuracy(domains, c) for c in (None, "all", "random", "bottom")
    )
    yield Finding(
        f"PNS kept {len(kept)} of {count} segments: {listed(kept)}. On {where} selection gives "
        f"{ours:.1%}, against {every:.1%} with all segments, {random:.1%} with as many at random "
        f"and {bottom:.1%} with the lowest-ranked."
    )


def _weakest(summary: Summary) -> Iterator[Finding]:
    cells = [
        (accuracy, name, domain, found.accuracy)
        for domain, found in summary.unseen.items()
        for name, accuracy in zip(summary.classes, found.by_class, strict=True)
        if accuracy is not None
    ]
    if cells:
        accuracy, name, domain, usual = min(cells)
        if accuracy < usual - 0.1:
            yield Finding(f"The weakest class is {name} in {domain}, at {accuracy:.0%}.", True)
