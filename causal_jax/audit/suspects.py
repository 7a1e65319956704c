"""Things that could be shortcuts, each described by a few numbers for every example."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import jax
import numpy as np

from causal_jax.algorithms.linear import Scaling
from causal_jax.backbones.backbone import Backbone
from causal_jax.bases import parts as cutting
from causal_jax.bases.parts import Focused, Parts, Pool
from causal_jax.data import statistics
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.errors import InputError
from causal_jax.training import logistic

DECAY = 1e-3
"""Of the model of the class on a suspect alone. It is not tuned: a model that was as good as it
could be would pick up what leaks from the object, and leave nothing for the head to learn."""
DOMAIN_CUE = "domain-cue"
MOST_VALUES = 100
"""A column of text with more different values than this names examples, and not conditions."""

Measure = Callable[[Dataset], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Suspect:
    """A possible shortcut.

    Attributes:
        name: what `--ignore` calls it.
        kind: `parts`, `column`, `statistic`, `words` or `features`.
        measure: its numbers `[n, d]` for any examples.
        parts: those that it consists of.
        hides: the parts that a model without it no longer pools.
        vanishes: whether nothing of it is left in the features once those are hidden.
        phrases: those that describe it, if it is made of words.
        learn: for one that is fitted to the labels, what gives a `measure` from some examples.
    """

    name: str
    kind: str
    measure: Measure
    decay: float = DECAY
    parts: tuple[int, ...] = ()
    hides: tuple[int, ...] = ()
    vanishes: bool = False
    phrases: tuple[str, ...] = ()
    learn: Callable[[Dataset], Measure] | None = None

    def judge(
        self, values: np.ndarray, data: Dataset, weights: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Fits the class on `values` alone, to give log-probabilities `[models, n, classes]`."""
        scaling = Scaling.of(values.astype(np.float32), embedded=False)
        scaling = scaling._replace(scale=np.sqrt(values.var(axis=0).sum(keepdims=True)) + 1e-12)
        classes = len(data.classes)
        found = logistic.fit(
            scaling(values), data.labels, classes, decay=self.decay, weights=weights
        )
        return lambda some: logistic.log_softmax(found(scaling(some)))


@dataclasses.dataclass(frozen=True, eq=False)
class Cut:
    """Parts that were fitted on some sources, the backbone that they cut, and their `marks`."""

    parts: Parts
    backbone: Backbone
    marks: np.ndarray
    _maps: dict[object, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def fit(cls, train: Dataset, backbone: Backbone, seed: int) -> Self:
        sample = cutting.unpacked(train.tokens.take(stratified(train, cutting.FITTED_ON, seed)))
        parts = Parts.fit(jax.random.key(seed), sample)
        return cls(parts, backbone, parts.marks(sample))

    @property
    def count(self) -> int:
        return len(self.parts.centres)

    def maps(self, data: Dataset) -> np.ndarray:
        """The part of each patch, `[n, rows, columns]`."""
        if data.tokens not in self._maps:
            self._maps[data.tokens] = cutting.over(Parts.assign, self.parts, data.tokens).astype(
                np.uint8
            )
        return self._maps[data.tokens]

    def areas(self, data: Dataset) -> np.ndarray:
        """`[n, parts]`, the share of each image that each part covers."""
        maps = self.maps(data).reshape(len(data), -1)
        return np.stack([(maps == part).mean(axis=1) for part in range(self.count)], axis=1)

    def without(self, hidden: Sequence[int]) -> Focused:
        """The backbone, blind to these parts where it pools its patches."""
        return Focused(self.backbone, Pool(self.parts, ~np.isin(np.arange(self.count), hidden)))

    def suspect(self, chosen: Iterable[int], name: str | None = None) -> Suspect:
        """The roots of the chosen parts' areas, as fractions of those and the background together.

        How much of the frame the object takes up is thereby left out, as it may be a true cause.
        """
        chosen, background = sorted(map(int, chosen)), np.flatnonzero(self.parts.background)
        among = np.union1d(chosen, background) if len(background) else np.arange(self.count)
        measure = functools.partial(self._roots, chosen, among)
        hides = background.tolist() if name == "background" else chosen
        name = name or f"part:{','.join(map(str, chosen))}"
        # A transformer's whole-image token has seen the mark. A ResNet's features are all patches.
        vanishes = name == "mark" and self.backbone.width == self.backbone.grid[2]
        return Suspect(name, "parts", measure, DECAY, tuple(chosen), tuple(hides), vanishes)

    def unmarked_background(self) -> Suspect | None:
        """The background, measured so that it can't tell whether a mark is there."""
        rest = np.flatnonzero(self.parts.background & ~self.marks).tolist()
        measure = functools.partial(self._roots, rest, rest)
        return Suspect("background", "parts", measure, parts=tuple(rest)) if rest else None

    def _roots(self, chosen: list[int], among: list[int] | np.ndarray, data: Dataset) -> np.ndarray:
        areas = self.areas(data)
        return np.sqrt(areas[:, chosen] / areas[:, among].sum(axis=1, keepdims=True).clip(1e-9))


def from_column(name: str, data: Dataset) -> Suspect:
    """A column of the user's table: one-hot, or as a number if it has many numeric values."""
    values = np.unique(data.column(name))

    def one_hot(some: Dataset) -> np.ndarray:
        return (some.column(name)[:, None] == values).astype(np.float32)

    try:
        numbers = np.array([float(value) for value in values if value])
    except ValueError:
        numbers = np.array([])
    if len(numbers) > 10 and np.isfinite(numbers).all():
        cuts = np.unique(np.quantile(numbers, np.linspace(0, 1, 9)[1:-1]))

        def binned(some: Dataset) -> np.ndarray:
            given = np.array([float(value or "nan") for value in some.column(name)])
            return np.column_stack([given[:, None] > cuts, np.isnan(given)]).astype(np.float32)

        return Suspect(f"column:{name}", "column", binned)
    if len(values) > MOST_VALUES:
        raise InputError(
            f"the column {name!r} has {len(values):,} different values, too many to be a "
            f"condition that images share; choose one with up to {MOST_VALUES}"
        )
    return Suspect(f"column:{name}", "column", one_hot)


def from_columns(data: Dataset) -> Iterator[Suspect]:
    """The domain and every other column, but for those that name examples or repeat the class."""
    for name in ("domain", *data.columns):
        values, which = np.unique(data.column(name), return_inverse=True)
        repeats = len(np.unique(which * len(data.classes) + data.labels)) == len(values)
        if 1 < len(values) <= len(data) / 5 and not repeats:
            with contextlib.suppress(InputError):
                yield from_column(name, data)


def from_statistics() -> Iterator[Suspect]:
    """Brightness, sharpness, colour, and the original size and aspect."""

    @functools.cache
    def all_of(data: Dataset) -> np.ndarray:
        images = data.images
        if isinstance(images, Images) and images.facts is not None:
            return images.facts["statistics"]
        assert images is not None
        pictures = (
            to_pillow(images[np.array([row])][0]).convert("RGB") for row in range(len(data))
        )
        return np.array([statistics.measure(picture) for picture in pictures], np.float32)

    for name, places in statistics.STATISTICS.items():
        yield Suspect(name, "statistic", lambda data, at=places: all_of(data)[:, at])  # type: ignore[misc]


def domain_cue(train: Dataset, *, embedded: bool) -> Suspect:
    """The directions in which the gaps between the classes differ most between the sources."""
    scaling = Scaling.of(np.asarray(train.inputs), embedded=embedded)

    def learn(data: Dataset) -> Measure:
        z, counts = scaling(np.asarray(data.inputs)), data.counts()
        cells = np.argwhere(counts > 0)
        means = np.stack([z[(data.domains == d) & (data.labels == c)].mean(0) for d, c in cells])
        trust = np.sqrt(counts[counts > 0])[:, None]
        design = trust * np.hstack(
            [np.eye(size)[cells[:, at]] for at, size in enumerate(counts.shape)]
        )
        rest = trust * means - design @ np.linalg.lstsq(design, trust * means)[0]
        directions = np.linalg.svd(rest, full_matrices=False)[2][: len(data.classes) - 1]
        return lambda some: scaling(np.asarray(some.inputs)) @ directions.T.astype(np.float32)

    return Suspect(DOMAIN_CUE, "features", learn(train), learn=learn)
