"""The records of a clinic's work: thresholds, many labels and a new site."""

from collections.abc import Sequence

from causal_jax.evidence.diagnosis import Diagnosis
from causal_jax.evidence.records import Estimate, Record


class Threshold(Record, frozen=True):
    """The `value` of a `label`'s probability that gave a `sensitivity`, on so many `positives`."""

    label: str
    value: float
    sensitivity: float
    positives: int

    def cutoffs(self, classes: Sequence[str]) -> tuple[float, ...]:
        return tuple(self.value if name == self.label else 1 - self.value for name in classes)


class Label(Record, frozen=True, kw_only=True):
    """One of many. Its whole summary is in its `folder`."""

    name: str
    folder: str
    verdict: str | None
    shortcuts: list[str]
    on: str
    diagnosis: Diagnosis | None


class SiteCheck(Record, frozen=True, kw_only=True):
    """What unlabelled examples show of a site.

    Attributes:
        verdict: `alike`, `unsure` or `unlike`, beside the training data.
        unfamiliar: the share of the examples that are.
        shifted: the suspects whose means moved, by how many standard deviations.
        shares, doubts: the estimated share of each class, and any reasons not to trust those.
    """

    examples: int
    verdict: str
    unfamiliar: Estimate
    shifted: dict[str, float]
    shares: dict[str, Estimate]
    doubts: list[str]


class Adaptation(Record, frozen=True):
    """What `adapt` was `using`, whether it `changed` the model, and if not, `why`.

    Attributes:
        loss: the cross-entropy without it and with it, on labelled examples that it did not see.
        new_answers: whether the cut-offs moved, and not only the probabilities.
    """

    using: str
    changed: bool
    why: str | None = None
    loss: list[float] | None = None
    new_answers: bool = False
    site: SiteCheck | None = None
