"""Traits that look like something an example either has or lacks, whatever its class.

Any direction that tells the class is less accurate where it is weak, so a cost alone would accuse
every trait of clean data. A true cause that comes by degrees has one mode in each class, and is no
suspect. One with two modes, in both of which every class is seen, is.
"""

import re
import weakref
from typing import Any, Self

import numpy as np

from causal_jax._internal.cells import residuals
from causal_jax.bases.modes import Modes
from causal_jax.bases.traits import COUNT, Traits
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Context, NotHere, Suspect

PREFIX = "trait:"
MIN_SURETY = 3.3
"""Of its `Modes`, from which a trait is a suspect. Gaussian classes stay under 3."""
MIN_GAIN, MIN_GAP, MIN_LINK = 0.01, 2.3, 0.5
"""Real features are never quite Gaussian, so the modes must also be distinct, or tell the class."""
EXACT_FROM_GAP = 3.5
"""Given features whose modes lie this many standard deviations apart tell them without error."""

RECOGNISED = 0.6
"""The correlation within classes from which a trait is that of another run."""

_modes: weakref.WeakKeyDictionary[Context, list[Modes]] = weakref.WeakKeyDictionary()


class Trait(Suspect):
    """Its value rises in a step, from one mode to the other."""

    kind = "trait"
    needs = "features, or images and a backbone"
    reads = ("traits",)
    plainness = 1.0
    reason = None

    def __init__(self, traits: Traits, number: int, modes: Modes, data: Dataset) -> None:
        self.name, self.modes = f"{PREFIX}{number}", modes
        self.along = traits._replace(directions=traits.directions[:, [number]])
        self.link, distinct = np.ptp(modes.shares), modes.gain >= MIN_GAIN and modes.gap >= MIN_GAP
        self.has_two_modes = bool(
            modes.surety >= MIN_SURETY and (distinct or self.link >= MIN_LINK)
        )
        # A backbone's features have heavier tails, which would pass for counter-examples.
        self.is_exact = self.has_two_modes and modes.gap >= EXACT_FROM_GAP and data.images is None

    @classmethod
    def spelling(cls, text: str) -> str | None:
        match = re.fullmatch(r"trait: ?(\d+)", text.lower())
        return match and f"{PREFIX}{int(match[1])}"

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [f"{PREFIX}0 to {PREFIX}{COUNT - 1}"] * context.can_have_traits

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        return int(name.removeprefix(PREFIX)) < COUNT

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        every, number, z = cls.every(context), int(name.removeprefix(PREFIX)), context.data.vectors
        if context.signature and z is not None:
            direction = np.array(context.signature["direction"], np.float32)
            number = len(every)
            if every and len(direction) == z.shape[1]:
                theirs = every[0].along._replace(directions=direction[:, None])(z)
                both = residuals(
                    np.hstack([theirs, *(t.along(z) for t in every)]), context.data.labels
                )
                alike = np.abs(np.corrcoef(both.T)[0, 1:])
                number = int(alike.argmax()) if alike.max() >= RECOGNISED else number
        if number >= len(every):
            raise NotHere(f"these examples have no {name}; choose one that the report shows")
        return every[number]

    @classmethod
    def every(cls, context: Context) -> list[Self]:
        if (traits := context.traits) is None:
            return []
        if context not in _modes:
            _modes[context] = _modes_of(traits, context.data)
        return [cls(traits, at, modes, context.data) for at, modes in enumerate(_modes[context])]

    @classmethod
    def find(cls, context: Context) -> list[Self]:
        """A faint cue has no clear modes. With no pictures to look in, we ask about the most
        telling of the other traits."""
        every = cls.every(context)
        found = [trait for trait in every if trait.has_two_modes]
        is_blind = context.data.images is None and context.answers is None
        rest = sorted((t for t in every if t not in found), key=lambda trait: -trait.link)
        return found + rest[:1] * is_blind

    @classmethod
    def subject(cls, name: str) -> str:
        return f"trait {name.removeprefix(PREFIX)} of the examples"

    def values(self, data: Dataset) -> np.ndarray:
        place = self.place(data)[:, None]
        return np.tanh(place - self.modes.middle) if self.has_two_modes else place

    def signature(self) -> dict[str, Any]:
        return {"direction": self.along.directions[:, 0].astype(float).round(5).tolist()}

    def place(self, data: Dataset) -> np.ndarray:
        assert data.vectors is not None
        return self.along(data.vectors)[:, 0]


def _modes_of(traits: Traits, data: Dataset) -> list[Modes]:
    """Of each trait. A group counts once."""
    assert data.vectors is not None
    rows = slice(None) if data.groups is None else np.unique(data.groups, return_index=True)[1]
    return Modes.of_each(traits(data.vectors)[rows], data.labels[rows])
