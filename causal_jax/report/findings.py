"""What an audit shows beside its shortcuts, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causal_jax._internal.wording import count, listed, some
from causal_jax.data import gate
from causal_jax.evidence.accuracy import Accuracy
from causal_jax.report import clinical
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary, mean_accuracy


class Remark(NamedTuple):
    """A sentence or two. A `warning` asks the reader to act. Some findings qualify the first."""

    text: str
    warning: bool = False
    qualifies: bool = False


def findings(result: Result) -> list[Remark]:
    """The findings, the most useful first. Leaks stand next to the accuracy that they inflate."""
    summary, leaks = result.summary, result.summary.leaks or []
    return [
        *(Remark(text, qualifies=True) for text in clinical.of_adaptation(summary)),
        *_test(summary),
        *_accuracy(summary),
        *(Remark(text, qualifies=True) for text in clinical.of_threshold(summary)),
        *(
            [Remark(sentence(gate.told(summary.left_out)), qualifies=True)]
            if summary.left_out
            else []
        ),
        *(Remark(f"These figures may be too high: {leak}.", True, True) for leak in leaks),
        *_weakest(summary),
        *_scope(summary),
        *_segments(summary),
        *(Remark(sentence(c), True) for c in summary.concerns if c not in leaks),
    ]


def foremost(found: list[Remark]) -> list[Remark]:
    """Those for the first screen: how well the model does, and what could make that wrong."""
    return [each for at, each in enumerate(found) if at == 0 or each.qualifies]


def sentence(text: str) -> str:
    """With a full stop, and a capital unless it starts with a file's name."""
    is_word = text.partition(" ")[0].isalpha()
    return f"{text[:1].upper() if is_word else text[:1]}{text[1:]}."


def _guessing(summary: Summary) -> str:
    return f"with the classes weighted equally; guessing gives {1 / len(summary.classes):.0%}"


def _test(summary: Summary) -> Iterator[Remark]:
    if (test := summary.test) is None:
        return
    where = "the test split" if test.on == "test split" else test.on
    worst, before = test.worst_group, summary.test_before
    text = (
        f"On {where} ({count(test.examples, 'example')}) the model is right "
        f"{test.balanced_accuracy:.1%} of the time, {_guessing(summary)}. Its worst group is "
        f"{worst.name}, at {worst.accuracy:.1%} (95% interval: {100 * worst.low:.1f} to "
        f"{100 * worst.high:.1f})."
    )
    if before:
        text += f" Before the removal it was right {before.balanced_accuracy:.1%} of the time."
    yield Remark(text)


def _by_domain(domains: dict[str, Accuracy]) -> dict[str, float]:
    """The balanced accuracy of each domain that has one."""
    return {name: own.balanced for name, own in domains.items() if own.balanced is not None}


def _balanced(domains: dict[str, Accuracy]) -> float:
    """Over the domains that have one. If each has one class, the classes are pooled over them."""
    by_class = zip(*(domain.by_class for domain in domains.values()), strict=True)
    pooled = (np.mean(known) for own in by_class if (known := [x for x in own if x is not None]))
    return float(np.mean(list(_by_domain(domains).values() or pooled)))


def _accuracy(summary: Summary) -> Iterator[Remark]:
    if not summary.sources:
        return
    seen = f"{_balanced(summary.sources):.1%}"
    if not (unseen := summary.unseen):
        where = "the scored examples" if summary.method == "your own head" else "held-out data"
        yield Remark(
            f"Accuracy on {where} is {seen}, {_guessing(summary)}. No unseen domain was tested."
        )
        return
    mean, each = _balanced(unseen), _by_domain(unseen)
    if (
        len({at for own in unseen.values() for at, x in enumerate(own.by_class) if x is not None})
        < 2
    ):
        yield from _of_one_class(summary)
        return
    if summary.unseen_by == "targets":
        text = f"Accuracy on unseen domains ({some(each or unseen, 10)}) is {mean:.1%}"
    else:
        text = (
            f"Expect about {mean:.0%} on a new domain, judging by other models that each had a "
            "domain left out"
        )
    text += f", {_guessing(summary)}. On held-out source data the saved model gets {seen}."
    if len(each) > 1:
        worst = min(each, key=each.__getitem__)
        how = "" if summary.unseen_by == "targets" else " when it is left out"
        text += f" The hardest is {worst}, at {each[worst]:.1%}{how}."
    yield Remark(text)
    yield from _of_one_class(summary)


def _of_one_class(summary: Summary) -> Iterator[Remark]:
    for name, own in summary.unseen.items():
        if own.balanced is None:
            [only] = (
                c for c, x in zip(summary.classes, own.by_class, strict=True) if x is not None
            )
            yield Remark(
                f"{name} has only {only}, so it gives no balanced accuracy. A model that had not "
                f"seen it got {own.accuracy:.1%} of those right."
            )


def _weakest(summary: Summary) -> Iterator[Remark]:
    cells = [
        (accuracy, name, domain, found.balanced)
        for domain, found in summary.unseen.items()
        for name, accuracy in zip(summary.classes, found.by_class, strict=True)
        if accuracy is not None and found.balanced is not None
    ]
    if not cells or (weakest := min(cells))[0] >= weakest[3] - 0.1:
        return
    accuracy, name, domain, _ = weakest
    text = f"The weakest class is {name} in {domain}, at {accuracy:.0%}"
    if summary.unseen_by != "targets":
        text += f" for the model that had {domain} left out"
        own = summary.sources.get(domain)
        if own and (saved := own.by_class[summary.classes.index(name)]) is not None:
            text += f"; the saved model, which trained there too, gets {saved:.0%}"
    yield Remark(f"{text}.", True)


def _scope(summary: Summary) -> Iterator[Remark]:
    """What could not be looked at."""
    if summary.shortcuts is None:
        if summary.sources:
            yield Remark("This run did not look for shortcuts. To look, run fit on the data.")
        return
    for name, why in (summary.passed_over or {}).items():
        yield Remark(f"Not examined: {name}, as {why}.")


def _segments(summary: Summary) -> Iterator[Remark]:
    # Once a shortcut is removed, or a linear head is kept, the model does not read the segments.
    if not summary.reads_segments:
        return
    assert summary.segments
    kept, total = sorted(summary.segments.kept), len(summary.segments.alone)
    domains = summary.unseen or summary.sources
    text = f"PNS kept {len(kept)} of {total} segments of the features: {listed(kept)}."
    if all("all" in (domain.controls or {}) for domain in domains.values()):
        ours, every, random, bottom = (
            mean_accuracy(domains, c) for c in (None, "all", "random", "bottom")
        )
        text += (
            f" On {'unseen domains' if summary.unseen else 'the sources'} that gives {ours:.1%} of "
            f"examples right, against {every:.1%} with all segments, {random:.1%} with as many at "
            f"random and {bottom:.1%} with the lowest-ranked."
        )
    yield Remark(text)
