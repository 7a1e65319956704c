"""Finding the examples that are copies of one another, in time that grows about linearly.

Each example is summed up once. A k-d tree then gives it a few neighbours, and only those are
compared with it. Images are compared as in `likeness`. Feature vectors are copies if they differ by
far less than any two that were drawn apart, as after rounding to fewer digits.
"""

import hashlib
from typing import Any, NamedTuple, Self

import numpy as np

from causal_jax.data import likeness
from causal_jax.data.facts import pixel_digest
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.record import Dataset
from causal_jax.data.screening import survey

NEIGHBOURS = 8
APART = 3
"""A pair stands apart if the last of those neighbours is this many times as far away."""
DIRECTIONS = 16
"""The random directions along which feature vectors are compared."""
ROUNDING, BY_CHANCE = 0.05, 1e-4
"""Vectors that are copies lie within this share of the distance that one pair in a hundred does,
and within less if more than this share of the rows would otherwise match by chance."""
_CHUNK = 4096


def short_digests(data: Dataset) -> np.ndarray:
    """`[n]`, 16 hexadecimal digits of each example's pixels, or else its features."""
    source = data.inputs if data.images is None else data.images
    if not isinstance(source, Images):
        return np.array([hashlib.sha256(row.tobytes()).hexdigest()[:16] for row in source])
    facts = survey(source)[0].facts if source.facts is None else source.facts
    assert facts is not None
    return np.array([digest[:8].tobytes().hex() for digest in facts["pixels"]])


class Sketches(NamedTuple):
    """Enough of each example to know it, or a copy of it, again.

    Attributes:
        digests: `[n]`, of the pixels or the features.
        looks: `[n]` of `likeness.LOOK` for images, or `[n, DIRECTIONS]` for features.
        scale: for features, what each was divided by. It is empty for images.
    """

    digests: np.ndarray
    looks: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, data: Dataset, scale: np.ndarray | None = None) -> Self:
        """Pass the `scale` of other sketches of features, to be able to compare the two."""
        if (images := data.images) is None:
            z: Any = data.inputs
            return cls._of_features(z, _spread(z) if scale is None else scale)
        if isinstance(images, Images):
            facts = survey(images)[0].facts if images.facts is None else images.facts
            assert facts is not None
            return cls(facts["pixels"].copy().view("S32").ravel(), facts["look"], np.zeros(0))
        digests, looks = np.empty(len(images), "S32"), np.empty(len(images), likeness.LOOK)
        for row, pixels in enumerate(images):
            image = to_pillow(pixels).convert("RGB")
            digests[row], looks[row] = pixel_digest(image), likeness.look_of(image)
        return cls(digests, looks, np.zeros(0))

    @classmethod
    def _of_features(cls, z: np.ndarray, scale: np.ndarray) -> Self:
        # The old generator, as NumPy promises that its numbers never change.
        directions = np.random.RandomState(0).normal(size=(z.shape[1], DIRECTIONS))
        projection = directions / scale[:, None]
        looks = [z[start : start + _CHUNK] @ projection for start in range(0, len(z), _CHUNK)]
        digests = [hashlib.sha256(row.tobytes()).digest() for row in z]
        return cls(np.array(digests, "S32"), np.concatenate(looks), scale)

    def take(self, rows: np.ndarray) -> Self:
        return self._replace(digests=self.digests[rows], looks=self.looks[rows])

    def joined(self, other: "Sketches") -> Self:
        """These, followed by the others."""
        digests, looks = (np.concatenate(both) for both in zip(self[:2], other[:2], strict=True))
        return self._replace(digests=digests, looks=looks)


def first_copies(sketches: Sketches) -> np.ndarray:
    """`[n, 2]`, for each row the first that is identical to it, and the first of all its copies."""
    own = np.arange(len(sketches.digests))
    # An image that can't be read has no digest, and is a copy of nothing.
    identical = np.where(sketches.digests == b"", own, first_alike(sketches.digests))
    distinct = np.flatnonzero(identical == own)
    pairs = distinct[_close_pairs(sketches.looks[distinct])]
    return np.column_stack(
        [identical, first_linked(len(own), np.hstack([pairs, [own, identical]]))]
    )


def first_alike(keys: np.ndarray) -> np.ndarray:
    """For each row, the first with the same key.

    >>> first_alike(np.array(["b", "a", "b"])).tolist()
    [0, 1, 0]
    """
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first[which]


def first_linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first that a chain of `pairs` `[2, links]` leads to."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return first_alike(csgraph.connected_components(links, directed=False)[1])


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
    copies[doubtful] = APART * far[rows, turns][doubtful] < last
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
