"""Anything that was laid over the images: a stamp, a logo, a letter or a ruler."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from causal_jax._internal import cache, progress, storage
from causal_jax.bases import overlays
from causal_jax.bases.overlays import Overlay
from causal_jax.data.copies import short_digests
from causal_jax.data.images import Images
from causal_jax.data.made_images import pixels_at
from causal_jax.data.record import Dataset
from causal_jax.data.splits import stratified
from causal_jax.data.workers import workers
from causal_jax.suspects.pasting import swap_of_region
from causal_jax.suspects.protocol import Context, NotHere, Suspect, Swap

REVISION = 1
"""Raise it when overlays come out otherwise, as the cache keeps them."""

SAMPLE, SMALLEST_SIDE, BATCH = 200, 24, 32

MIN_NOVELTY = 0.2
"""How much better an overlay must match its images than those of a review do, to be new."""
MAX_SHARE_OF_CONTRAST = 0.75
"""A pattern that holds this share of an image's contrast is what the image shows."""


class Mark(Suspect):
    """It has a value for each overlay, which is 1 in the images that have it."""

    name = "mark"
    kind = "mark"
    needs = f"images of {SMALLEST_SIDE} pixels a side or more"
    plainness = 4.0
    removed_unasked = is_exact = True

    def __init__(self, found: Sequence[Overlay], is_the_subject: bool = False) -> None:
        self.overlays, self._matches = found, dict[str, np.ndarray]()
        self.recipe = storage.fingerprint([REVISION, self.signature()])
        laid_over = "its pixels repeat from image to image, so it was laid over them"
        self.reason = None if is_the_subject else laid_over

    @classmethod
    def choices(cls, context: Context) -> list[str]:
        images = context.data.images
        side = context.setup.size if isinstance(images, Images) else None
        return [cls.name] * (
            images is not None and (side or min(images.shape[1:3])) >= SMALLEST_SIDE
        )

    @classmethod
    def named(cls, name: str, context: Context) -> Self:
        found = next(cls.find(context), None)
        if context.signature:
            known = cls(_from_json(context.signature["overlays"]))
            if found and found._is_new_beside(known, context.data):
                raise NotHere("these images have an overlay that the review does not know")
            return known
        if found:
            return found
        raise NotHere(
            "no pattern that goes with a class repeats from image to image, as a mark does; fit "
            "without --ignore, and name a part that the report shows, as in --ignore part:7"
        )

    @classmethod
    def find(cls, context: Context) -> Iterator[Self]:
        if not cls.choices(context):
            return
        rows = stratified(context.data, SAMPLE, context.seed)
        sample, sides = context.data.take(rows), context.sides[rows]

        def look() -> list[str]:
            assert sample.images is not None
            details = overlays.details_of(images := sample.images[np.arange(len(sample))])
            found = list(overlays.overlays_in(details, sides))
            laid = [
                each
                for each in found
                if _share_of_contrast(each, images, details) < MAX_SHARE_OF_CONTRAST
            ]
            return [json.dumps([_to_json(laid or found), not laid])]

        [text] = cache.kept(_file(sample, "laid over", sides.tolist()), ["found"], look)
        found, is_the_subject = json.loads(str(text))
        if found:
            yield cls(_from_json(found), is_the_subject)

    @classmethod
    def subject(cls, name: str) -> str:
        return "a mark that was laid over the images"

    def values(self, data: Dataset) -> np.ndarray:
        thresholds = [each.threshold for each in self.overlays]
        return (self._found_in(data)[..., 0] >= thresholds).astype(np.float32)

    def masks(self, data: Dataset) -> np.ndarray:
        assert data.images is not None
        shape, found = data.images.shape[1:3], self._found_in(data)
        each = ([o.mask(row, shape) for row in found[:, at]] for at, o in enumerate(self.overlays))
        return np.any(list(each), axis=0)

    def swap(self, data: Dataset) -> Swap | None:
        self._found_in(data)
        return swap_of_region(self.masks, data, self.recipe)

    def signature(self) -> dict[str, Any]:
        """A template is the mean of many images, so only what they all share is left in it."""
        return {"overlays": _to_json(self.overlays)}

    def _is_new_beside(self, known: "Mark", data: Dataset) -> bool:
        """Whether the images with one of its overlays match no `known` one nearly as well."""
        sample = data.take(stratified(data, SAMPLE, 0))
        gaps = self._found_in(sample)[..., 0] - known._found_in(sample)[..., 0].max(axis=1)[:, None]
        each = zip(gaps.T, self.values(sample).T > 0, strict=True)
        return any(has.any() and np.median(gap[has]) > MIN_NOVELTY for gap, has in each)

    def _found_in(self, data: Dataset) -> np.ndarray:
        """`[n, overlays, 3]`, as `Overlay.search` gives it. Each image is searched once."""
        digests = short_digests(data)
        if len(new := data.take(~np.isin(digests, list(self._matches)))):
            [found] = cache.kept(_file(new, self.recipe), ["found"], lambda: [self._search(new)])
            self._matches.update(zip(short_digests(new).tolist(), found, strict=True))
        return np.array([self._matches[digest] for digest in digests.tolist()])

    def _search(self, data: Dataset) -> np.ndarray:
        images, found = data.images, []
        assert images is not None

        def search(rows: np.ndarray) -> np.ndarray:
            details = overlays.details_of(np.array([pixels_at(images, row) for row in rows]))
            return np.stack([each.search(details) for each in self.overlays], axis=1)

        with progress.bar("Looking for marks", len(data)) as advance:
            for part in workers().map(
                search, np.array_split(np.arange(len(data)), -(-len(data) // BATCH))
            ):
                found.append(part)
                advance(len(part))
        return np.concatenate(found)


def _share_of_contrast(overlay: Overlay, images: np.ndarray, details: np.ndarray) -> float:
    """How much of a typical marked image's contrast lies in the overlay's box."""
    pairs = zip(images, overlay.search(details), strict=True)
    marked = [(x, mask) for x, found in pairs if (mask := overlay.mask(found, x.shape)).any()]
    contrasts = ((np.square(x - np.median(x, axis=(0, 1))), mask) for x, mask in marked[:16])
    return float(np.median([own[mask].sum() / (own.sum() + 1) for own, mask in contrasts]))


def _file(data: Dataset, *more: object) -> Path:
    assert data.images is not None
    of_images = data.images.shape[1:], getattr(data.images, "levels", None)
    key = storage.fingerprint([REVISION, of_images, storage.digest(short_digests(data)), more])
    return storage.cache_folder() / "features" / key / "marks.npz"


def _to_json(found: Sequence[Overlay]) -> list[dict[str, Any]]:
    return [o._asdict() | {"template": o.template.astype(float).round(2).tolist()} for o in found]


def _from_json(found: Sequence[dict[str, Any]]) -> list[Overlay]:
    return [Overlay(np.array(o["template"], "f4"), tuple(o["box"]), o["threshold"]) for o in found]
