"""Records that only summaries of formats 2 and 3 hold."""

from causal_jax.evidence.records import Estimate, Record


class Without(Record, frozen=True):
    """How a classifier does once a suspect is removed.

    Attributes:
        accuracy, agreeing, conflicting: on all examples, and on those of either side.
        worst_source: the accuracy there, before and after.
        loss, gain: in the worst source, and on the conflicting examples.
        sufficient, gains: whether the second and the third test for removing it are passed.
    """

    accuracy: Estimate
    conflicting: Estimate | None
    worst_source: list[float]
    loss: Estimate
    gain: Estimate
    sufficient: bool
    gains: bool
    agreeing: Estimate | None = None


class PartRecord(Record, frozen=True):
    """One part of the images.

    Attributes:
        area: the share of the frame that it covers on average.
        background: whether it is presumed to be background.
        goes_with, link: the class whose images it covers most of, and how many standard
            deviations more than the other classes'.
        unstable: whether that link differs between the sources.
        reliance: its PNS under a linear head on the mean patch token.
    """

    area: float
    background: bool
    goes_with: str
    link: float
    unstable: bool
    reliance: Estimate | None
    description: str | None = None


class Intervention(Record, frozen=True):
    """SF, NC and PNS, as in `pns.Rates`, with donors of another class."""

    sf: Estimate
    nc: Estimate
    pns: Estimate


class Swaps(Record, frozen=True):
    """What a model made of objects that were pasted onto other backgrounds.

    Attributes:
        intact, same_class, other_class: its accuracy on the images as they are, on a background
            from their own class, which is the control for the seams, and on one from another.
        drop: the second of those less the third.
        of: the name of the suspect that was swapped, whose scores are under `background`.
    """

    examples: int
    intact: Estimate
    same_class: Estimate
    other_class: Estimate
    drop: Estimate
    object: Intervention
    background: Intervention
    of: str = "background"
