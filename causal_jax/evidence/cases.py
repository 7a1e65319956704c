"""All that is measured of one suspect under one model, and what the rules can make of it."""

import dataclasses
import enum
from typing import NamedTuple

from causal_jax.evidence.costs import Cost, TrialRemoval
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.interventions import Effect
from causal_jax.evidence.links import Link
from causal_jax.suspects.protocol import Suspect


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A measurement that could not be made, or was not needed, is None.

    Attributes:
        told_without: the model's AUC where the suspect is held fixed.
        covered: its largest cost where a second suspect misleads too, and so can't cover for it.
        sways_unlinked: whether it moves the answers of a model that was trained elsewhere, though
            it does not go with the class in these examples. The `link` is then to the answers.
        before: the same case, before the model was trained to ignore the suspect.
    """

    suspect: Suspect
    link: Link
    cost: Cost | None
    told_without: Mean | None = None
    sways_unlinked: bool = False
    effect: Effect | None = None
    covered: Cost | None = None
    trial: TrialRemoval | None = None
    before: "Case | None" = None


class Status(enum.IntEnum):
    """Of two suspects that are one cause, the earlier state names it."""

    REMOVED = enum.auto()
    SHORTCUT = enum.auto()
    ACCEPTED = enum.auto()
    QUESTION = enum.auto()
    CLEARED = enum.auto()


class Finding(NamedTuple):
    """A case's `state`, the `reason` why it can't be the true cause, and its other `faces`."""

    case: Case
    state: Status
    reason: str | None = None
    faces: tuple[Case, ...] = ()

    @property
    def name(self) -> str:
        return self.case.suspect.name
