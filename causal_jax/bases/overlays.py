"""Overlays: patterns whose pixels repeat from image to image, as a stamp's or a logo's do.

Two photographs of one kind of thing never agree pixel for pixel in their fine detail. So we take
small windows at each image's sharpest corners, and look for one that many other images have too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from causal_jax.data.workers import workers

REACH, CORNERS = 6, 32
"""A window reaches this many pixels from its middle. Each image gives so many."""

SAME_PATTERN, MIN_IMAGES = 0.7, 8
"""The correlation at which two windows show one pattern, and the images that must have it."""

MIN_MATCH_GAP, MIN_DEVIATIONS = 0.25, 5.0
"""How much better the images with an overlay must match it than the rest, and the same in standard
deviations. A natural pattern, such as the corner of an eye, is matched by degrees."""

MIN_LINK, MAX_TRIES = 0.15, 4
"""How much more often one class must have a pattern, and the most patterns that are tried."""

MIN_DETAIL, MAX_GAP, MARGIN = 0.3, 9, 3
"""The mean detail at which a pixel is part of an overlay, the widest gap inside one, and the
pixels that are added round it."""

TEMPLATE = 16
"""The furthest from its middle that an overlay is matched. Its box may be larger."""


class Overlay(NamedTuple):
    """One pattern.

    Attributes:
        template: its mean detail, as `details_of` gives it.
        box: its top, left, bottom and right, from the template's middle.
        threshold: the correlation with the template from which an image has it.
    """

    template: np.ndarray
    box: tuple[int, int, int, int]
    threshold: float = 0.5

    def search(self, details: np.ndarray) -> np.ndarray:
        """`[n, 3]`: each image's best correlation with it, and the row and column of that."""
        template, size = self.template, np.add(details.shape[1:], len(self.template))
        size = [fft.next_fast_len(int(side), real=True) for side in size]

        def correlated(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
            whole = fft.irfft2(fft.rfft2(images, size) * fft.rfft2(kernel[::-1, ::-1], size), size)
            start = len(kernel) // 2
            return whole[:, start : start + images.shape[1], start : start + images.shape[2]]

        weights = np.square(template)
        energy = correlated(np.square(details), (weights > MIN_DETAIL**2 / 4).astype("f4")).clip(1)
        scores = correlated(details, template) / np.sqrt(energy * weights.sum())
        flat = scores.reshape(len(details), -1)
        return np.column_stack([flat.max(axis=1), *divmod(flat.argmax(axis=1), details.shape[2])])

    def mask(self, found: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Its box in an image of that `shape`, from one row of `search`. Empty if it is absent."""
        mask = np.zeros(shape[:2], bool)
        top, left, bottom, right = (np.tile(found[1:], 2).astype(int) + self.box).clip(0)
        mask[top:bottom, left:right] = found[0] >= self.threshold
        return mask


def details_of(images: np.ndarray) -> np.ndarray:
    """`[n, height, width]` from −1 to 1: whether each pixel is lighter or darker than around it."""
    grey = images @ np.full(images.shape[3], 1 / images.shape[3], np.float32)
    return np.tanh((grey - ndimage.uniform_filter(grey, (0, 5, 5))) / 16)


def overlays_in(details: np.ndarray, sides: np.ndarray) -> Iterator[Overlay]:
    """Those that go with one of the sets of images that `sides` `[n, sets]` marks."""
    images, places = _corners(details)
    if len(np.unique(images)) < MIN_IMAGES:
        return
    windows = _windows(details, images, places, REACH).reshape(len(images), -1)
    windows = windows / np.linalg.norm(windows, axis=1, keepdims=True).clip(1e-6)
    starts = np.searchsorted(images, np.unique(images))
    blocks = np.array_split(windows, len(windows) // 1024 + 1)
    best = np.vstack([np.maximum.reduceat(block @ windows.T, starts, axis=1) for block in blocks])
    has = best >= SAME_PATTERN
    contrast = sides / sides.sum(axis=0).clip(1) - ~sides / (~sides).sum(axis=0).clip(1)
    merit = np.abs(has @ contrast[np.unique(images)]).max(axis=1) * (has.sum(axis=1) >= MIN_IMAGES)
    for _ in range(MAX_TRIES):
        if merit[leader := int(merit.argmax())] < MIN_LINK:
            return
        alike = windows @ windows[leader]
        twins = np.argsort(-alike)[: (alike >= SAME_PATTERN).sum()]
        twins = twins[np.sort(np.unique(images[twins], return_index=True)[1])][:32]
        overlay = _grown(details, images[twins], places[twins])
        found, merit[alike >= SAME_PATTERN] = overlay.search(details), 0
        if (threshold := _threshold(found[:, 0])) is not None:
            overlay = overlay._replace(threshold=threshold)
            masks = np.stack([overlay.mask(each, details.shape[1:]) for each in found])
            inside = windows[masks[images, *places.T]]
            merit[(windows @ inside.T).max(axis=1, initial=0) >= SAME_PATTERN] = 0
            yield overlay


def _threshold(matches: np.ndarray) -> float | None:
    """What parts the images that match from those that don't, if the two are clearly apart."""
    middle = np.quantile(matches, [0.02, 1 - MIN_IMAGES / 2 / len(matches)]).mean()
    for _ in range(5):
        on, off = matches[matches >= middle], matches[matches < middle]
        if len(on) < MIN_IMAGES or len(off) < MIN_IMAGES:
            return None
        middle = (np.median(on) + np.median(off)) / 2
    gap = np.median(on) - np.median(off)
    spread = 1.48 * np.mean([np.median(abs(side - np.median(side))) for side in (on, off)])
    return float(middle) if gap >= max(MIN_MATCH_GAP, MIN_DEVIATIONS * spread) else None


def _corner_strength(detail: np.ndarray) -> np.ndarray:
    """Of one image's pixels. It is above zero only where it peaks and detail runs both ways."""
    down, across = np.gradient(detail)
    a, b, c = (ndimage.uniform_filter(x, 5) for x in (down * down, across * across, down * across))
    strength = (a + b) / 2 - np.hypot((a - b) / 2, c)
    return np.ravel(strength * (strength == ndimage.maximum_filter(strength, 7)))


def _corners(details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image and the place of each one's strongest corners."""
    flat = np.stack(list(workers().map(_corner_strength, details)))
    top = np.argpartition(-flat, CORNERS, axis=1)[:, :CORNERS]
    images, turn = np.nonzero(np.take_along_axis(flat, top, axis=1) > 0.01)
    return images, np.column_stack(divmod(top[images, turn], details.shape[2]))


def _windows(details: np.ndarray, images: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    padded = np.pad(details, ((0, 0), (reach, reach), (reach, reach)))
    views = np.lib.stride_tricks.sliding_window_view(padded, (2 * reach + 1,) * 2, (1, 2))
    return views[images, *places.T]


def _grown(details: np.ndarray, images: np.ndarray, places: np.ndarray) -> Overlay:
    """From the places at which some images have one pattern, all that they share around it."""
    reach = details.shape[1] // 2
    mean = _windows(details[images], np.arange(len(images)), places, reach).mean(axis=0)
    shared = np.abs(mean) > max(MIN_DETAIL, 2 / np.sqrt(len(images)))
    shared[reach, reach] = True
    pieces = ndimage.label(ndimage.maximum_filter(shared, MAX_GAP))[0]
    rows, columns = np.nonzero(shared & (pieces == pieces[reach, reach]))
    box = np.array([rows.min(), columns.min(), rows.max() + 1, columns.max() + 1]) - reach
    middle = slice(reach - min(TEMPLATE, reach), reach + min(TEMPLATE, reach) + 1)
    whole = mean * (pieces == pieces[reach, reach]) * (np.abs(mean) > MIN_DETAIL / 2)
    template = whole[middle, middle]
    return Overlay(template, tuple((box + MARGIN * np.array([-1, -1, 1, 1])).tolist()))
