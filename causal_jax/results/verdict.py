"""The verdict and its suspects, as `summary.json` holds them."""

from causal_jax.evidence.records import Estimate, Record, Tabled
from causal_jax.results.earlier_formats import PartRecord, Swaps, Without


class SwapRecord(Record, frozen=True, kw_only=True):
    """What a model made of images in which a suspect was exchanged for another class's.

    Attributes:
        swapped, control: its accuracy on those, and on images that were changed as much, but kept
            their own suspect.
        drop: how much less probable it found the true class than in the control.
        sway: the same for the true class's lead, as a share of the usual lead.
        sf, nc, pns: the suspect's scores, as in `pns.Rates`.
    """

    examples: int
    swapped: Estimate
    control: Estimate
    drop: Estimate
    sway: float
    sf: Estimate
    nc: Estimate
    pns: Estimate


class SuspectRecord(Record, frozen=True, kw_only=True):
    """One suspect. If the model was trained to ignore it, the figures are from before that.

    Attributes:
        name: what `--ignore` and `--accept` call it.
        kind: its family, such as `parts`, `site`, `column` or `trait`.
        found, reason: whether it is a shortcut, and why it is not the true cause.
        asked: whether the user said to ignore it.
        removed: whether the saved model was trained to ignore it, and its audit shows that it does.
        relied_on: whether the evidence shows that the model relies on it.
        gives_away: the class that this data can't tell it from, if there is one.
        alone, alone_by_source: the accuracy of the suspect by itself.
        instability, unstable: the gap in that between two sources, and whether it is clear.
        effect: what came of swapping it, if that was done.
        accuracy: of the model, on all the examples that were judged.
        conflicts: the examples where it speaks against the true class.
        conflicting, agreeing, cost: the model's accuracy on those and on the rest, with the classes
            mixed alike, and the gap between the two.
        wrong: how many of the `conflicts` the saved or audited model gets wrong.
        effect_now, sides_now, remains: after the removal, its `effect`, `agreeing` and
            `conflicting`, and its `cost`.
        faces: the other suspects that are the same cause.
        description: words that match it, chosen by a model.
        segments: of the user's own features, those that it shows in.

    The fields after those are of formats 2 and 3.
    """

    name: str
    kind: str
    found: bool
    reason: str | None = None
    asked: bool
    removed: bool
    relied_on: bool | None = None
    gives_away: str | None = None
    alone: Estimate
    alone_by_source: dict[str, float]
    instability: Estimate | None
    unstable: bool
    effect: SwapRecord | None = None
    accuracy: Estimate
    conflicts: int
    conflicting: Estimate | None
    agreeing: Estimate | None = None
    cost: Estimate | None
    wrong: int | None = None
    effect_now: SwapRecord | None = None
    sides_now: list[Estimate | None] | None = None
    remains: Estimate | None = None
    faces: list[str] | None = None
    description: str | None = None
    segments: list[int] | None = None

    parts: list[int] | None = None
    phrases: list[str] | None = None
    without: Without | None = None
    reliance: Estimate | None = None
    twin_of: str | None = None
    covered: bool = False
    more_examples: int | None = None

    @property
    def ignored(self) -> bool:
        """Whether the saved model was trained to ignore it, with or without success."""
        return self.removed or self.remains is not None or self.sides_now is not None


class TraitRecord(Record, frozen=True):
    """One trait of the examples.

    Attributes:
        gap, link: between its two modes in standard deviations, and between the classes' shares of
            the upper one.
        two_modes: whether every class clearly has both, which makes it a suspect.
        reliance, description: of format 3.
    """

    gap: float
    link: float
    two_modes: bool
    reliance: Estimate | None = None
    description: str | None = None


class Verdict(Tabled, frozen=True, kw_only=True):
    """What an audit found. All is None in a run that made none.

    Attributes:
        verdict: `shortcut`, `unclear` or `clear`, about the saved or audited model.
        shortcuts: the causes that were found, or that the user said to ignore.
        open: the questions for the user, at most five, the weightiest first.
        waiting: any more questions, for the next round.
        accepted, cleared: the suspects that the user said may count, and the rest.
        passed_over: the columns that were not examined, and why.
        gaps: what else keeps the verdict from being `clear`.
        judged: on whose answers: the `model`'s, or the `answers` of one that we did not train. In
            format 2 it may be a `linear head`.
        parts, swaps, swapped, weakest_found: of formats 2 and 3.
    """

    verdict: str | None = None
    shortcuts: list[SuspectRecord] | None = None
    open: list[SuspectRecord] | None = None
    waiting: list[SuspectRecord] | None = None
    accepted: list[SuspectRecord] | None = None
    cleared: list[SuspectRecord] | None = None
    passed_over: dict[str, str] | None = None
    gaps: list[str] | None = None
    traits: list[TraitRecord] | None = None
    judged: str | None = None

    parts: list[PartRecord] | None = None
    swaps: Swaps | None = None
    swapped: list[str] | None = None
    weakest_found: float | None = None

    @property
    def leading(self) -> list[tuple[int, SuspectRecord]]:
        """The shortcuts with their numbers, less those that are only another's twin."""
        return [(i, s) for i, s in enumerate(self.shortcuts or ()) if s.removed or not s.twin_of]

    @property
    def suspects(self) -> list[tuple[str, SuspectRecord]]:
        """Every one, with its state."""
        lists = {"question": [*(self.open or ()), *(self.waiting or ())]}
        lists |= {"accepted": self.accepted or [], "cleared": self.cleared or []}
        first = [
            ("removed" if s.removed else "shortcut" if s.found else "not settled", s)
            for s in self.shortcuts or ()
        ]
        return first + [(state, s) for state, some in lists.items() for s in some]
