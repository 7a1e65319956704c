"""A part of the images, such as a hat: a cluster of patches, and those that come with it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import ndimage

from causal_jax._internal import storage
from causal_jax._internal.cells import residuals
from causal_jax._internal.wording import listed
from causal_jax.bases.modes import Modes
from causal_jax.bases.part_maps import PartMaps
from causal_jax.bases.parts import COUNT
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.suspects.background import NEEDS_PATCHES, Background
from causal_jax.suspects.pasting import swap_of_region
from causal_jax.suspects.protocol import Context, NotHere, Suspect, Swap

EXAMINED, SAMPLE = 6, 4000
"""The parts that are examined unasked, and the images that they are chosen on."""

JOINED, MOST_JOINED, COVERED = 0.6, 8, 0.5
"""A cluster joins a part if their presence is so correlated within the classes, up to so many.
From the last, it leads no part of its own."""

RECOGNISED = 0.7
"""The cosine from which a cluster is that of another run."""

IN_MASK = 0.65
"""A patch belongs to a part if it is this much as like it as the image's likest patch is."""


class Part(Suspect):
    """Its value rises in a step, from the images that lack it to those that have it."""

    kind = "parts"
    needs = NEEDS_PATCHES
    reads = ("parts",)
    plainness = 1.2
    reason = None

    def __init__(self, maps: PartMaps, leaders: Sequence[int], sample: Dataset) -> None:
        self.name, self.maps = f"part:{','.join(map(str, leaders))}", maps
        alike = _alike(presence := maps.presence(sample), sample)
        near = (np.argsort(-alike[at])[:MOST_JOINED] for at in leaders)
        self.pieces = [
            [at, *(c for c in own.tolist() if c != at and alike[at, c] > JOINED)]
            for at, own in zip(leaders, near, strict=True)
        ]
        self.modes = Modes.of_each(means := self._means(presence), sample.labels)
        self.middles = np.array([modes.middle for modes in self.modes], np.float32)
        self.spreads = residuals(means, np.ravel(means[:, 0] > self.middles[0])).std(axis=0) + 1e-3

    @classmethod
    def spelling(cls, text: str) -> str | None:
        return text.replace(" ", "") if re.fullmatch(r"part: ?\d+(, ?\d+)*", text) else None

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        return [f"part:0 to part:{COUNT - 1}"] * context.can_have_parts

    @classmethod
    def accepts(cls, name: str, context: Context) -> bool:
        return all(number < COUNT for number in _numbers(name))

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        maps, leaders = context.parts, _numbers(name)
        assert maps is not None
        if context.signature:
            centres = np.array(context.signature["centres"], np.float32)
            fits = centres.shape[1] == maps.parts.centres.shape[1]
            alike = centres @ maps.parts.centres.T if fits else np.zeros((1, 1))
            leaders = sorted({*alike.argmax(axis=1)[alike.max(axis=1) >= RECOGNISED].tolist()})
        if not leaders or max(leaders) >= maps.count:
            raise NotHere(f"these images have no {name}; choose a part that the report shows")
        return cls(maps, leaders, _sample_of(context))

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        """Those whose presence differs most between one class, or one answer, and the others."""
        if (maps := context.parts) is None:
            return
        sample, rows = _sample_of(context), stratified(context.data, SAMPLE, context.seed)
        presence = residuals(maps.presence(context.data)[rows], context.data.domains[rows])
        sides = context.sides[rows]
        contrast = sides / sides.sum(axis=0).clip(1) - ~sides / (~sides).sum(axis=0).clip(1)
        merit = np.abs(presence.T @ contrast).max(axis=1)
        alike = _alike(maps.presence(sample), sample)
        for _ in range(EXAMINED):
            if merit[leader := int(merit.argmax())] > 0:
                merit[alike[leader] >= COVERED] = merit[leader] = 0
                yield cls(maps, [leader], sample)

    @classmethod
    def subject(cls, name: str) -> str:
        numbers = _numbers(name)
        return f"part{'s' * (len(numbers) > 1)} {listed(numbers)} of the images"

    def values(self, data: Dataset) -> np.ndarray:
        return np.tanh((self._means(self.maps.presence(data)) - self.middles) / self.spreads / 1.5)

    def masks(self, data: Dataset) -> np.ndarray:
        """Its patches and their neighbours, in the images that have it."""
        likeness = self.maps.likeness(data, [c for piece in self.pieces for c in piece])
        likeness = ndimage.gaussian_filter(likeness, (0, 0.5, 0.5))
        inside = likeness >= IN_MASK * likeness.max(axis=(1, 2), keepdims=True)
        inside &= self.values(data).max(axis=1)[:, None, None] > 0
        return ndimage.binary_dilation(inside, np.ones((1, 3, 3)))

    def swap(self, data: Dataset) -> Swap | None:
        """Scenery surrounds the object, which would otherwise be swapped with it."""
        parts, clusters = self.maps.parts, np.concatenate(self.pieces)
        recipe = storage.digest(parts.centres[clusters], self.middles)
        if not parts.background[clusters].all():
            return swap_of_region(self.masks, data, recipe)
        objects = Background(self.maps, ~parts.background).masks
        return swap_of_region(self.masks, data, f"{recipe} scenery", objects)

    def signature(self) -> dict[str, Any]:
        """Each centre is the mean of many patches."""
        centres = self.maps.parts.centres[[piece[0] for piece in self.pieces]]
        return {"centres": centres.astype(float).round(4).tolist()}

    def _means(self, presence: np.ndarray) -> np.ndarray:
        return np.column_stack([presence[:, piece].mean(axis=1) for piece in self.pieces])


def _sample_of(context: Context) -> Dataset:
    pool = context.pool or context.data
    return pool.take(stratified(pool, SAMPLE, context.seed))


def _alike(presence: np.ndarray, data: Dataset) -> np.ndarray:
    """`[clusters, clusters]`, how their presence is correlated among the images of one class."""
    within = residuals(presence, data.labels, data.domains)
    within /= np.linalg.norm(within, axis=0) + 1e-9
    return within.T @ within


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]
