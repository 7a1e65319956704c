"""Traits that look like something an example either has or lacks, whatever its class.

Any direction that tells the class is less accurate where it is weak, so a cost alone would accuse
every trait of clean data. A true cause that comes by degrees has one mode in each class, and is no
suspect. One with two modes, in both of which every class is seen, is.
"""

import re
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from causal_jax.bases.modes import Modes
from causal_jax.bases.traits import COUNT, Traits
from causal_jax.data.record import Dataset
from causal_jax.data.splits import in_turn
from causal_jax.errors import InputError
from causal_jax.suspects.protocol import Context, Suspect

PREFIX = "trait:"
SURETY = 3.3
"""Of its `Modes`, from which a trait is a suspect. Gaussian classes stay under 3."""
GAIN, GAP, LINK = 0.01, 2.3, 0.5
"""Real features are never quite Gaussian, so the modes must also be distinct, or tell the class."""
PLAIN = ((3.0, 0.6), (4.0, 0.3))
"""Gaps between the modes, each with the link to the class from which the trait is accused. A
weaker one is only a question for the user."""


class Trait(Suspect):
    """Its value rises in a step, from one mode to the other."""

    kind = "trait"
    needs = "features, or images and a backbone"
    needs_traits = True
    removed_unasked = False
    is_a_question = True

    def __init__(self, traits: Traits, number: int, modes: Modes, name: str | None = None) -> None:
        self.name, self.modes = name or f"{PREFIX}{number}", modes
        self.along = traits._replace(directions=traits.directions[:, [number]])
        link, distinct = np.ptp(modes.shares), modes.gain >= GAIN and modes.gap >= GAP
        self.has_two_modes = bool(modes.surety >= SURETY and (distinct or link >= LINK))
        self.tells_the_class = not any(modes.gap >= gap and link >= least for gap, least in PLAIN)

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
        """In a fold, it is the trait that is most like the one whose number the user has seen."""
        traits, shown = context.traits, (context.numbered or context).traits
        number, z = int(name.removeprefix(PREFIX)), context.data.vectors
        if traits is None or shown is None or z is None or number >= shown.directions.shape[1]:
            raise InputError(f"these examples have no {name}; choose one that the report shows")
        alike = np.corrcoef(shown(z)[:, number], traits(z).T)[0, 1:]
        number = number if traits is shown else int(abs(alike).argmax())
        return cls(traits, number, _modes_of(traits, context.data)[number], name)

    @classmethod
    def every(cls, context: Context) -> list[Self]:
        """Suspects or not."""
        if (traits := context.traits) is None:
            return []
        return [cls(traits, at, modes) for at, modes in enumerate(_modes_of(traits, context.data))]

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        return (trait for trait in cls.every(context) if trait.has_two_modes)

    @classmethod
    def subject(cls, name: str) -> str:
        return f"trait {name.removeprefix(PREFIX)} of the examples"

    def values(self, data: Dataset) -> np.ndarray:
        place = self._place(data)[:, None]
        return np.tanh(place - self.modes.middle) if self.has_two_modes else place

    def pictures(self, data: Dataset, count: int) -> dict[str, np.ndarray]:
        """Each class, at each of its ends."""
        rising = np.argsort(self._place(data))
        ends = {"low": rising, "high": rising[::-1]}
        return {end: in_turn(rows, data.labels)[:count] for end, rows in ends.items()}

    def precedence(self, data: Dataset, strength: Callable[[Suspect], float]) -> int:
        return 20

    def _place(self, data: Dataset) -> np.ndarray:
        assert data.vectors is not None
        return self.along(data.vectors)[:, 0]


def _modes_of(traits: Traits, data: Dataset) -> list[Modes]:
    """Of each trait. A group counts once."""
    assert data.vectors is not None
    rows = slice(None) if data.groups is None else np.unique(data.groups, return_index=True)[1]
    return Modes.of_each(traits(data.vectors)[rows], data.labels[rows])
