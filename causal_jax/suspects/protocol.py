"""The one protocol that every kind of suspect follows, and where suspects are looked for."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import SMALLEST_GRID
from causal_jax.bases.traits import Traits
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError
from causal_jax.training.setup import Setup


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """Where suspects are looked for.

    Attributes:
        data: source examples, and never a target's.
        parts, traits: those that were fitted on the sources, if any were.
        pool: all of the sources' examples outside their test split, if `data` is only some.
        answers: `[n]`, those of a model that was trained elsewhere, if that is what is audited.
        signature: what `Suspect.signature` gave in another run, while that suspect is looked for.
    """

    data: Dataset
    setup: Setup = dataclasses.field(default_factory=Setup)
    parts: PartMaps | None = None
    traits: Traits | None = None
    pool: Dataset | None = None
    answers: np.ndarray | None = None
    signature: Mapping[str, Any] | None = None
    seed: int = 0

    @classmethod
    def fitted_on(
        cls,
        sample: Dataset,
        data: Dataset,
        setup: Setup,
        seed: int,
        *,
        traits: bool = True,
        **more: Any,
    ) -> Self:
        """With parts if the `sample` has tokens, and with any `traits` if it has features."""
        parts = found = None
        if sample.tokens is not None and (backbone := setup.describing):
            parts = PartMaps.fit(sample, backbone, seed, pooled=setup.general is None)
        if traits and (z := sample.vectors) is not None and len(np.unique(sample.labels)) > 1:
            embedded = setup.backbone is not None
            found = Traits.fit(
                np.asarray(z), sample.labels, sample.domains, embedded=embedded, seed=seed
            )
        return cls(data, setup, parts, found, seed=seed, **more)

    @property
    def embedded(self) -> bool:
        """Whether the data's `vectors` are a backbone's, and not measurements."""
        return self.setup.backbone is not None

    @property
    def can_have_parts(self) -> bool:
        """Whether the backbone gives enough patches to cut into parts."""
        backbone = self.setup.describing
        return backbone is not None and min(backbone.grid[:2]) >= SMALLEST_GRID

    @property
    def can_have_traits(self) -> bool:
        return self.embedded or not self.data.holds_images

    @property
    def sides(self) -> np.ndarray:
        """`[n, sets]`, the sets that a cue could go with: each class, and each answer."""
        groups = [each for each in (self.data.labels, self.answers) if each is not None]
        return np.hstack([each[:, None] == np.unique(each) for each in groups])


class Swap(NamedTuple):
    """How to exchange a suspect between two images.

    Attributes:
        possible: `[n]`, the examples that can give it or take it.
        images: from two rows, the first one's image with the suspect as the second one has it.
        control: from a row, a donor of its class and the other donor, an image that is changed as
            much as `images(row, other)` is, and still has its own suspect. By default it is
            `images(row, donor)`.
        recipe: all that decides the images, beyond the rows, so that the cache may keep them.
        prepare: is first given all the rows that will be used. The images are made on the threads
            that decode, so any work on the device belongs here.
        reaches: if it works one way only, as a blur does, whether each of some rows can be given
            the suspect of each of their donors. The others are left out of its effect.
    """

    possible: np.ndarray
    images: Callable[[int, int], np.ndarray]
    control: Callable[[int, int, int], np.ndarray] | None = None
    recipe: str | None = None
    prepare: Callable[[np.ndarray], None] | None = None
    reaches: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @property
    def suits_any_host(self) -> bool:
        """Whether the donor alone decides the suspect's state, in the image and in its control."""
        return self.control is None and self.reaches is None


class Removal(NamedTuple):
    """How a classifier is trained without a suspect.

    Attributes:
        values: `[n, d]` of any examples. What they tell of the class is added to the logits.
        hidden: the clusters of patches that a frozen backbone no longer pools.
    """

    values: Callable[[Dataset], np.ndarray] | None
    hidden: tuple[int, ...] = ()


class Suspect:
    """A possible shortcut, described by a few numbers for each example.

    A subclass is a kind of suspect. It needs a `name` and `values`; all else has a default. A kind
    with many members overrides `spelling`, `choices`, `named` and `find` too.
    """

    name: str
    """What `--ignore` and `--accept` call it."""
    kind: ClassVar[str] = "custom"
    """What the summary calls its family."""
    needs: ClassVar[str] = "other data"
    """What a message says is missing, where the kind has no `choices`."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Which of `parts`, `traits` and `words` must be prepared for it."""
    plainness: ClassVar[float] = 1.5
    """Of two suspects that are one cause, the one with more of this is likelier to name it."""
    removed_unasked: ClassVar[bool] = False
    """Whether `fit` may remove it by itself, where the domains show that to be safe."""

    reason: str | None = "you registered it as a suspect"
    """Why it can't be the true cause of the class, if that is known."""
    is_exact = False
    """Whether its values are the cue itself, so that an example that conflicts truly does."""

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
        """The suspect that a name stands for. It raises `NotHere` if this data has none."""
        return cls()

    @classmethod
    def find(cls, context: Context) -> Iterable[Self]:
        """Those to examine unasked."""
        return [cls.named(name, context) for name in cls.choices(context)]

    @classmethod
    def subject(cls, name: str) -> str:
        """A noun phrase for the report."""
        return f"“{name}”"

    def values(self, data: Dataset) -> np.ndarray:
        """`[n, d]`, its numbers for any examples."""
        raise NotImplementedError

    def strata(self, data: Dataset) -> np.ndarray:
        """`[n]`, the sets within which its link to the class is measured: the domains."""
        return data.domains

    def pictures(self, data: Dataset, count: int) -> dict[str, np.ndarray]:
        """The rows of any sets of `count` pictures that show it, beyond the usual ones."""
        return {}

    def masks(self, data: Dataset) -> np.ndarray | None:
        """`[n, height, width]`, where it lies in each of a few images, if it has a place."""
        return None

    def swap(self, data: Dataset) -> Swap | None:
        """How to exchange it between images, if that can be done."""
        return None

    def removal(self) -> Removal:
        return Removal(self.values)

    def refitted(self, data: Dataset) -> Self:
        """The same, from these examples alone, if its values were learnt from labels."""
        return self

    def signature(self) -> dict[str, Any] | None:
        """JSON by which `named` knows it again on other data, if its name is not enough."""
        return None


class NotHere(InputError):
    """A name, or a signature, that stands for nothing in these examples."""
