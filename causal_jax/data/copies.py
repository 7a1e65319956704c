"""Finding the examples that are copies of one another, in time that grows about linearly.

Each example is summed up once. A k-d tree then gives it a few neighbours, and only those are
compared with it. Images are compared as in `likeness` and, once a backbone's features are at hand,
as in `altered`. Feature vectors are copies if they differ by far less than any two that were drawn
apart, as after rounding to fewer digits.

A fixed camera gives many images that look like copies of one another, and yet differ in their
class. In such a *scene*, only identical images are copies.
"""

import hashlib
import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from causal_jax._internal import cells
from causal_jax.data import likeness
from causal_jax.data.facts import pixel_digest
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.links import first_alike, first_linked
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset
from causal_jax.data.rows import mapped
from causal_jax.data.screening import survey

NEIGHBOURS = 8
APART_FROM = 3
"""A pair stands apart if the last of those neighbours is this many times as far away."""
DIRECTIONS = 16
"""The random directions along which feature vectors are compared."""
ROUNDING, BY_CHANCE = 0.05, 1e-4
"""Vectors that are copies lie within this share of the distance that one pair in a hundred does,
and within less if more than this share of the rows would otherwise match by chance."""
PROJECTED = 128
"""The random directions along which the features of images are kept."""

_CHUNK = 4096


def short_digests(data: Dataset) -> np.ndarray:
    """`[n]`, 16 hexadecimal digits of each example's pixels, or else its features."""
    if isinstance(images := data.images, Images):
        digests = _looks(images)[0]
    else:
        digests = _row_digests(data.inputs if images is None else images, data.digests)
    return np.frombuffer(digests.astype("S8").tobytes().hex().encode(), "S16").astype(str)


def _row_digests(rows: Any, known: np.ndarray | None) -> np.ndarray:
    if known is not None:
        return known
    blocks = (np.ascontiguousarray(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK))
    return np.array([hashlib.sha256(row).digest() for block in blocks for row in block], "S32")


class Sketches(NamedTuple):
    """Enough of each example to know it, or a copy of it, again.

    Attributes:
        digests: `[n]`, of the pixels or the features.
        looks: `[n]` of `likeness.LOOK` for images, or `[n, DIRECTIONS]` for features.
        scale: for features, what each was divided by. It is empty for images.
        classes: `[n]`, a number for the name of each one's class, or 0 if that is not known.
        features: `[n, PROJECTED]` of a backbone's features, or zeros where there are none.
        in_scene: `[n]`, whether it is already known to belong to a scene.
    """

    digests: np.ndarray
    looks: np.ndarray
    scale: np.ndarray
    classes: np.ndarray
    features: np.ndarray
    in_scene: np.ndarray

    @classmethod
    def of(cls, data: Dataset, scale: np.ndarray | None = None) -> Self:
        """Pass the `scale` of other sketches of features, to be able to compare the two."""
        z: Any = data.general if data.holds_images else data.inputs
        features = np.zeros((len(data), PROJECTED * (data.images is not None)), np.float16)
        if data.images is None:
            scale = _spread(z) if scale is None else scale
            digests = _row_digests(z, data.digests)
            looks = cells.product(z, _directions(z, DIRECTIONS) / scale[:, None])
        else:
            scale, (digests, looks) = np.zeros(0), _looks(data.images)
            if z is not None:
                unit = mapped(z, cells.at_unit_length)
                features[:] = cells.product(unit, _directions(z, PROJECTED).astype(np.float32))
        named = np.array([1 + zlib.crc32(names.key(name).encode()) for name in data.classes])
        classes = 1 + data.kinds() if data.tasks else named[data.labels]
        in_scene = np.zeros(len(data), bool) if data.in_scene is None else data.in_scene
        return cls(digests, looks, scale, classes, features, in_scene)

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(**{name: getattr(self, name)[rows] for name in _BY_ROW})

    def joined(self, other: "Sketches") -> Self:
        """These, followed by the others."""
        both = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _BY_ROW}
        return self._replace(**both)


_BY_ROW = tuple(name for name in Sketches._fields if name != "scale")


def _looks(images: Images | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their digests, and their looks."""
    if isinstance(images, Images):
        facts = survey(images)[0].facts if images.facts is None else images.facts
        assert facts is not None
        return facts["pixels"].copy().view("S32").ravel(), facts["look"]
    digests, looks = np.empty(len(images), "S32"), np.empty(len(images), likeness.LOOK)
    for row, pixels in enumerate(images):
        image = to_pillow(pixels).convert("RGB")
        digests[row], looks[row] = pixel_digest(image), likeness.look_of(image)
    return digests, looks


def _directions(z: Any, count: int) -> np.ndarray:
    """From the old generator, as NumPy promises that its numbers never change."""
    return np.random.RandomState(0).normal(size=(z.shape[1], count))


def first_copies(sketches: Sketches, known: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are copies of which, and the mask of those that belong to a scene.

    The former is `[n, 2]`: for each row the first that is identical to it, and the first of all its
    copies. Altered copies are not looked for among the first `known` rows themselves.
    """
    own = np.arange(len(sketches.digests))
    # An image that can't be read has no digest, and is a copy of nothing.
    identical = np.where(sketches.digests == b"", own, first_alike(sketches.digests))
    distinct = np.flatnonzero(identical == own)
    some, in_scene = sketches.take(distinct), np.zeros(len(own), bool)
    pairs = _close_pairs(some.looks)
    if some.looks.dtype == likeness.LOOK:
        pairs, in_scene[distinct] = _of_images(some, pairs, distinct >= known)
    first = first_linked(len(own), np.hstack([distinct[pairs], [own, identical]]))
    return np.column_stack([identical, first]), in_scene[identical]


def _of_images(some: Sketches, close: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The copies among the `close` pairs and the altered ones, and the rows in scenes."""
    altered = np.empty((2, 0), int)
    if (asked := new & some.features.any(axis=1)).any():
        from causal_jax.data.altered import altered_pairs  # `inspect` needs no JAX.

        altered = altered_pairs(some.digests, some.looks, some.features, asked)
    pairs = np.hstack([close, altered])
    in_scene = some.in_scene | _in_scenes(first_linked(len(new), pairs), some.classes)
    # What tells two classes apart may be as small as a scratch.
    differ = np.not_equal(*some.classes[pairs]) & some.classes[pairs].all(axis=0)
    doubtful = np.flatnonzero(differ[: close.shape[1]])
    differ[doubtful] = likeness.has_blemish(*some.looks[close[:, doubtful]])
    return pairs[:, ~differ & ~in_scene[pairs].any(axis=0)], in_scene


def _in_scenes(crowds: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A large crowd of look-alikes is a scene if it has several classes, or most of one class."""
    kinds = np.unique(classes, return_inverse=True)[1]
    held, sizes = np.unique([crowds, kinds], axis=1, return_counts=True)
    is_named = np.bincount(kinds, classes)[held[1]] > 0
    mixed = np.bincount(held[0], is_named & (sizes > 1)) > 1
    dominant = np.bincount(held[0], is_named & (2 * sizes > np.bincount(kinds)[held[1]])) > 0
    return ((mixed | dominant) & (np.bincount(crowds) > NEIGHBOURS))[crowds]


def _close_pairs(looks: np.ndarray) -> np.ndarray:
    """`[2, pairs]`, the rows that are copies."""
    from scipy.spatial import KDTree

    of_images = looks.dtype == likeness.LOOK
    points = likeness.keys(looks) if of_images else looks
    reach = likeness.USUAL_TONE if of_images else _rounding(points)
    tree = KDTree(points)
    far, near = tree.query(points, NEIGHBOURS + 1, eps=1, distance_upper_bound=reach, workers=-1)
    rows, turns = np.nonzero(np.isfinite(far) & (near != np.arange(len(looks))[:, None]))
    pairs = np.stack([rows, near[rows, turns]])
    if not of_images:
        return pairs
    chunks = np.array_split(pairs, len(rows) // _CHUNK + 1, axis=1)
    copies, if_apart = np.hstack([likeness.compare(looks[a], looks[b]) for a, b in chunks])
    doubtful = np.flatnonzero(if_apart & ~copies)
    last = tree.query(points[rows[doubtful]], [NEIGHBOURS + 1], eps=0.5, workers=-1)[0][:, 0]
    copies[doubtful] = APART_FROM * far[rows, turns][doubtful] < last
    return pairs[:, copies]


def _rounding(points: np.ndarray) -> float:
    """The distance within which two vectors are copies."""
    first, second = np.random.default_rng(0).integers(len(points), size=(2, 20_000))
    gaps = np.linalg.norm(points[first] - points[second], axis=1)
    if not gaps.any():
        return 0.0
    close, less_close = np.quantile(gaps[gaps > 0], [0.01, 0.1])
    # Pairs within r grow as r to the power of the data's dimension, which those two give.
    per_decade = close / less_close
    return close * min(ROUNDING, per_decade ** np.log10(0.01 * len(points) / BY_CHANCE))


def _spread(z: np.ndarray) -> np.ndarray:
    spread = z[:: 1 + len(z) // _CHUNK].std(axis=0, dtype=float)
    return np.where(spread > 0, spread, 1)
