"""What was measured of one suspect, in plain words."""

from collections.abc import Iterator

from causal_jax._internal.wording import listed
from causal_jax.evidence.cases import COST
from causal_jax.evidence.records import Estimate
from causal_jax.evidence.summary import Shortcut, Summary, Swaps
from causal_jax.suspects.registry import kind_of


def subject(shortcut: Shortcut) -> str:
    """The shortcut as a noun phrase."""
    phrase, name = kind_of(shortcut.name).subject(shortcut.name), shortcut.description
    return f"{phrase} (model-labelled: “{name}”)" if name else phrase


def points(gap: Estimate) -> str:
    """
    >>> points(Estimate(0.052, -0.002, 0.11))
    '5 points (95% interval: 0 to 11)'
    """
    size = round(100 * gap.value)
    return f"{size} point{'s' * (abs(size) != 1)} {_interval(gap)}"


def evidence(shortcut: Shortcut, summary: Summary) -> str:
    told = _sway if summary.judged == "answers" else _link_and_cost
    return " ".join([*told(shortcut, summary), *_company(shortcut, summary)])


def chart(shortcut: Shortcut) -> list[tuple[str, Estimate]]:
    """The model's accuracy where the suspect agrees and misleads, and the same without it."""
    names = ("Before", "Now") if shortcut.ignored else ("Now", "If ignored")
    later = [w.agreeing, w.conflicting] if (w := shortcut.without) else shortcut.sides_now
    return [
        (f"{name}: where it {side}", rate)
        for name, rates in zip(
            names, ([shortcut.agreeing, shortcut.conflicting], later), strict=True
        )
        for side, rate in zip(("agrees", "misleads"), rates or (), strict=False)
        if rate
    ]


def swapped(swaps: Swaps) -> str:
    return (
        f"When {swaps.examples:,} objects were pasted onto backgrounds from their own class, the "
        f"model got {swaps.same_class.value:.0%} right; on backgrounds from another class, "
        f"{swaps.other_class.value:.0%}."
    )


def why_kept(shortcut: Shortcut) -> str:
    without, kind = shortcut.without, kind_of(shortcut.name)
    if not kind.removed_unasked:
        return "It could be a true cause, so it is removed only if you ask."
    if shortcut.instability is None and not kind.between_sources:
        return "With one domain, nothing in the data can tell a shortcut from a true cause."
    if not (shortcut.unstable or kind.between_sources):
        return "Its link to the class is much the same in every domain, as a true cause's is."
    if without and not without.sufficient:
        before, after = without.worst_source
        return (
            f"Without it the worst domain goes from {before:.0%} to {after:.0%}, and a real loss "
            "can't be ruled out."
        )
    if without and not without.gains:
        return "Removing it brought no clear gain."
    return "It was not removed unasked: it may lie on the object, or this method removes nothing."


def _interval(estimate: Estimate) -> str:
    return f"(95% interval: {round(100 * estimate.low)} to {round(100 * estimate.high)})"


def _link_and_cost(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    by_source = shortcut.alone_by_source
    text = f"By itself it gives the class {shortcut.alone.value:.0%} of the time"
    if shortcut.unstable:
        best, worst = (pick(by_source, key=by_source.__getitem__) for pick in (max, min))
        text += f": {by_source[best]:.0%} in {best}, but {by_source[worst]:.0%} in {worst}"
    yield f"{text}. Guessing gives {1 / len(summary.classes):.0%}."
    if shortcut.segments:
        yield f"It shows in segment {', '.join(map(str, shortcut.segments))}."
    if shortcut.conflicting is None or shortcut.cost is None:
        yield "It never points to the wrong class here, so what it would cost can't be measured."
    elif shortcut.remains:
        yield from _change(shortcut.cost, shortcut.remains)
    else:
        model = "A plain classifier" if summary.judged == "linear head" else "The model"
        yield _both_sides(model, shortcut, "points to the wrong class")
        if shortcut.found and not shortcut.covered:
            yield f"That is a cost of {points(shortcut.cost)}."


def _both_sides(model: str, shortcut: Shortcut, misleads: str) -> str:
    """Before format 3, the accuracy on all examples stood in place of that on the rest."""
    assert shortcut.conflicting is not None
    rest = f"{shortcut.accuracy.value:.0%} of all"
    if shortcut.agreeing:
        rest = f"{shortcut.agreeing.value:.0%} of the rest, with the classes mixed alike"
    return (
        f"{model} is right on {shortcut.conflicting.value:.0%} of the {shortcut.conflicts:,} "
        f"examples where it {misleads}, and on {rest}."
    )


def _change(before: Estimate, after: Estimate) -> Iterator[str]:
    yield (
        f"Where it points to the wrong class, it cost a plain classifier {points(before)}. It "
        f"costs the saved model {points(after)}."
    )
    if before.value < COST:
        yield "So it was hardly a shortcut to begin with."
    if after.high < -COST:
        yield "The model now leans the other way, which suggests that it is partly a true cause."


def _sway(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    """The evidence against a model that we did not train."""
    if shortcut.cost and shortcut.remains:
        yield (
            f"Where it pushes away from the true class, it cost the original "
            f"{points(shortcut.cost)}. It costs the repaired model {points(shortcut.remains)}."
        )
    elif shortcut.conflicting and shortcut.cost:
        moves = "move" if shortcut.cost.low > 0 else "may move"
        yield f"Among examples of one class, the model's answers {moves} with it."
        yield _both_sides("The model", shortcut, "pushes away from the true class")
        yield "The worst group can be far below that."
    if summary.swaps and summary.swaps.of == shortcut.name:
        yield swapped(summary.swaps)


def _company(shortcut: Shortcut, summary: Summary) -> Iterator[str]:
    if shortcut.covered and shortcut.cost:
        yield (
            "Another shortcut covers for it. Were that one right only half of the time, this one "
            f"would cost {points(shortcut.cost)}."
        )
    twins = [s.name for s in summary.shortcuts or () if s.twin_of == shortcut.name]
    if faces := shortcut.faces or twins:
        yield f"The same cause also shows as {listed(faces)}."
