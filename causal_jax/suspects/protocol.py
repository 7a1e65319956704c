"""The one protocol that every kind of suspect follows."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import SMALLEST_GRID
from causal_jax.bases.traits import Traits
from causal_jax.bases.vocabulary import VOCABULARY
from causal_jax.data.record import Dataset
from causal_jax.training.setup import Setup

LAST = 99
"""The `precedence` of a suspect that has no claim to come first."""


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """Where suspects are looked for.

    Attributes:
        data: source examples, and never a target's.
        parts, traits: those that were fitted on the sources, if any were.
        numbered: the context whose numbers of parts and traits the user has seen, if not this one.
        pool: all of the sources' examples outside their test split, if `data` is only some.
        foreign: whether the model is someone else's, of which only the answers are known.
    """

    data: Dataset
    setup: Setup = dataclasses.field(default_factory=Setup)
    parts: PartMaps | None = None
    traits: Traits | None = None
    numbered: "Context | None" = None
    pool: Dataset | None = None
    foreign: bool = False

    @property
    def embedded(self) -> bool:
        """Whether the model reads the features of a frozen backbone, which the data then holds."""
        return self.setup.frozen is not None and not self.foreign

    @property
    def traits_embedded(self) -> bool:
        """Whether the data's `vectors` are a backbone's."""
        return self.setup.backbone is not None

    @property
    def can_have_parts(self) -> bool:
        """Whether the backbone gives enough patches to cut into parts."""
        backbone = self.setup.describing
        return backbone is not None and min(backbone.grid[:2]) >= SMALLEST_GRID

    @property
    def can_have_traits(self) -> bool:
        return self.setup.backbone is not None or not self.data.holds_images

    def with_parts(self, sample: Dataset, seed: int) -> Self:
        """Fits them on the `sample`, if its tokens were kept."""
        if sample.tokens is None or not (backbone := self.setup.describing):
            return self
        parts = PartMaps.fit(sample, backbone, seed, pooled=self.setup.general is None)
        return dataclasses.replace(self, parts=parts)

    def with_traits(self, sample: Dataset, seed: int) -> Self:
        """Fits them on the `sample`, if it has features."""
        if (z := sample.vectors) is None or len(np.unique(sample.labels)) < 2:
            return self
        traits = Traits.fit(
            z, sample.labels, sample.domains, embedded=self.traits_embedded, seed=seed
        )
        return dataclasses.replace(self, traits=traits)


class Swap(NamedTuple):
    """How to exchange a suspect between two images.

    Attributes:
        possible: `[n]`, the examples that can give it or take it.
        images: from two rows, the first one's image with the second one's suspect.
    """

    possible: np.ndarray
    images: Callable[[int, int], np.ndarray]


class Suspect:
    """A possible shortcut, described by a few numbers for each example.

    A subclass is a kind of suspect. It needs a `name` and `values`; all else has a default. A kind
    with many members overrides `spelling`, `choices`, `named` and `find` too.
    """

    name: str
    """What `--ignore` calls it."""
    kind: ClassVar[str] = "custom"
    """What the summary calls its family."""

    needs: ClassVar[str] = "other data"
    """What a message says is missing, where the kind has no `choices`."""
    needs_parts: ClassVar[bool] = False
    needs_traits: ClassVar[bool] = False
    needs_describer: ClassVar[bool] = False
    names_a_file: ClassVar[bool] = False
    """Whether what follows the colon in its name is a file that it reads."""

    least_link: ClassVar[float] = 0.3
    """How well it must pick out some class, as its hit rate less its false-alarm rate."""
    decay: ClassVar[float] = 1e-3
    """Of the model of the class on it alone. It is not tuned: a model that was as good as it could
    be would pick up what leaks from the object, and leave nothing for the head to learn."""
    between_sources: ClassVar[bool] = False
    """Whether it is the source itself, so that its link lies in the sources' class shares."""
    removed_unasked: ClassVar[bool] = True
    """Whether it may be, once it passes the tests for that."""
    is_a_question: ClassVar[bool] = False
    """Whether one that `tells_the_class` is still put to the user, with nothing else against it."""
    vocabulary: ClassVar[Sequence[str]] = VOCABULARY
    """The phrases that could describe it."""

    tells_the_class = False
    """Whether it is expected to, so that only a link that differs by domain counts against it."""
    may_be_the_cause = False
    """Whether it lies on the object, so that only the user may decide to remove it."""
    parts: tuple[int, ...] = ()
    """Those that it consists of, which its pictures outline."""
    hides: tuple[int, ...] = ()
    """The parts that a model without it no longer pools."""
    vanishes = False
    """Whether nothing of it is left in the features once those are hidden."""
    phrases: tuple[str, ...] = ()
    """Those that it consists of, if it is made of words."""

    @classmethod
    def spelling(cls, text: str) -> str | None:
        """The usual form of what a user typed, if it names a suspect of this kind."""
        return cls.name if text.lower() == cls.name else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        """The names that `--ignore` offers on this data, before any long work."""
        return [cls.name]

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        """Whether a name, in its `spelling`, can be used on this data."""
        return name in cls.choices(context)

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        """The suspect that a name stands for."""
        return cls()

    @classmethod
    def find(cls, context: Context) -> Iterable[Self]:
        """Those to examine unasked."""
        return [cls.named(name, context) for name in cls.choices(context)]

    @classmethod
    def passed_over(cls, context: Context) -> dict[str, str]:
        """Those of its `choices` that `find` leaves out, and why."""
        return {}

    @classmethod
    def subject(cls, name: str) -> str:
        """A noun phrase for the report."""
        return f"“{name}”"

    @classmethod
    def caution(cls, alone: float, parts: Sequence[int]) -> str | None:
        """What to say of one that was cleared, though by itself it is this accurate at least."""
        return None

    def values(self, data: Dataset) -> np.ndarray:
        """`[n, d]`, its numbers for any examples."""
        raise NotImplementedError

    def refitted(self, data: Dataset) -> Self:
        """One that is fitted to the labels must be fitted again without each fold."""
        return self

    def pictures(self, data: Dataset, count: int) -> dict[str, np.ndarray]:
        """The rows of any sets of `count` pictures that show it, beyond the usual ones."""
        return {}

    def swap(self, data: Dataset) -> Swap | None:
        """How to exchange it between images, if that can be done."""
        return None

    def precedence(self, data: Dataset, strength: Callable[["Suspect"], float]) -> int:
        """Of suspects that the data can't tell apart, the lowest gives the shortcut its name.

        The site comes first, and a trait last. Parts respond to blur, and every background has a
        colour, but seldom the other way round.
        """
        return LAST

    def gap_between_classes(self, data: Dataset) -> float:
        """The largest, in the class means of its values."""
        values = self.values(data)
        means = [values[data.labels == label].mean(axis=0) for label in np.unique(data.labels)]
        return float(np.ptp(means, axis=0).max())
