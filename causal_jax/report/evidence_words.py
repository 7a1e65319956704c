"""What was measured of one suspect, in plain words."""

from collections.abc import Iterator

from causal_jax._internal.wording import class_name, count, listed
from causal_jax.evidence.records import Estimate
from causal_jax.evidence.rules import MIN_RELIANCE
from causal_jax.results.summary import Summary
from causal_jax.results.verdict import SuspectRecord, SwapRecord
from causal_jax.suspects.registry import kind_of


def subject(suspect: SuspectRecord) -> str:
    """The suspect as a noun phrase."""
    phrase, name = kind_of(suspect.name).subject(suspect.name), suspect.description
    return f"{phrase} (model-labelled: “{name}”)" if name else phrase


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def points(gap: Estimate) -> str:
    """
    >>> points(Estimate(0.052, -0.002, 0.11))
    '5 points (95% interval: 0 to 11)'
    """
    size, low, high = (round(100 * x) for x in (gap.value, gap.low, gap.high))
    return f"{size} point{'s' * (abs(size) != 1)} (95% interval: {low} to {high})"


def in_short(suspect: SuspectRecord) -> str:
    """How much it matters, by the best evidence that there is."""
    if suspect.gives_away:
        return f"Every {class_name(suspect.gives_away)} has it, and nothing else does."
    if suspect.ignored:
        return _change(suspect)
    effect, sides = suspect.effect, (suspect.agreeing or suspect.accuracy, suspect.conflicting)
    if effect and (suspect.relied_on or sides[1] is None):
        return _swap(effect)
    if sides[1] is None:
        return "It never points to the wrong class here, so what it costs can't be measured."
    return (
        f"Where it points to the wrong class, accuracy is {sides[1].value:.0%}, against "
        f"{sides[0].value:.0%}."
    )


def evidence(suspect: SuspectRecord, summary: Summary) -> Iterator[str]:
    """All the rest that a card says."""
    if suspect.reason and (suspect.found or suspect.asked):
        yield f"It is not the true cause, as {suspect.reason}."
    by_source = suspect.alone_by_source
    alone = f"By itself it gives the class {suspect.alone.value:.0%} of the time"
    if suspect.unstable:
        best, worst = (pick(by_source, key=by_source.__getitem__) for pick in (max, min))
        alone += f": {by_source[best]:.0%} in {best}, but {by_source[worst]:.0%} in {worst}"
    yield f"{alone}. Guessing gives {1 / len(summary.classes):.0%}."
    if effect := suspect.effect_now or suspect.effect:
        yield (
            f"It was swapped with that of another class in {effect.examples} images, beside a "
            f"control that changed them as much. That {'now ' * suspect.ignored}lowers the true "
            f"class's probability by {points(effect.drop)}."
        )
    if suspect.relied_on is False and not (suspect.ignored or suspect.gives_away):
        yield (
            "Swapping it does little, so it may only go with something else that the model uses."
            if effect and effect.drop.value < MIN_RELIANCE
            else "These examples can't show whether the model relies on it."
        )
    if summary.swaps and summary.swaps.of == suspect.name:
        yield (
            f"Objects on backgrounds of their own class were {summary.swaps.same_class.value:.0%} "
            f"right, and on those of another {summary.swaps.other_class.value:.0%}."
        )
    if suspect.segments:
        yield f"It shows in segment {listed(suspect.segments)}."
    twins = [s.name for s in summary.shortcuts or () if s.twin_of == suspect.name]
    if faces := suspect.faces or twins:
        yield f"The same cause also shows as {listed(faces)}."


def misled(suspect: SuspectRecord) -> str | None:
    """The sentence that a link to its conflicting examples stands on."""
    if not suspect.conflicts or suspect.wrong is None:
        return None
    return (
        f"It points to the wrong class in {count(suspect.conflicts, 'example')}, and the model "
        f"{'now ' * suspect.ignored}gets {suspect.conflicts - suspect.wrong:,} of those right."
    )


def _swap(effect: SwapRecord) -> str:
    if effect.control.value - effect.swapped.value < MIN_RELIANCE <= effect.sway:
        return (
            f"Swapping it changes few answers, but takes {effect.sway:.0%} of the true class's "
            "lead."
        )
    return (
        f"Swapping it takes accuracy from {effect.control.value:.0%} to {effect.swapped.value:.0%}."
    )


def _change(suspect: SuspectRecord) -> str:
    later = (
        suspect.sides_now[1]
        if suspect.sides_now
        else suspect.without and suspect.without.conflicting
    )
    said = []
    if (old := suspect.effect) and (new := suspect.effect_now):
        said += [
            f"With it swapped, accuracy went from {old.swapped.value:.0%} to "
            f"{new.swapped.value:.0%}."
        ]
    if suspect.conflicting and later:
        said += [
            "Where it points to the wrong class, accuracy went from "
            f"{suspect.conflicting.value:.0%} to {later.value:.0%}."
        ]
    return (
        " ".join(said)
        or "It never points to the wrong class here, so the change can't be measured."
    )
