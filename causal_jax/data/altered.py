"""Finding copies that were cropped, shifted, turned a little or recoloured.

A backbone's features give each image a few neighbours, and so do the rings of its thumbnail, which
serve where turning has added black corners. Only those pairs are aligned and compared.
"""

from collections.abc import Iterator

import numpy as np

from causal_jax._internal import cache, progress, storage
from causal_jax.data import alignment, likeness

REVISION = 1
"""Raise it when the pairs come out otherwise, as the cache keeps them."""

BY_FEATURES, BY_RINGS = 3, 2
"""The neighbours that each image is compared with."""

LEAF, SPILL, TREES = 8192, 0.05, 2
"""More points than a leaf holds are halved, with this share of overlap, in so many ways."""


def altered_pairs(
    digests: np.ndarray, looks: np.ndarray, features: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """`[2, pairs]`, the rows that are such copies. One of each pair is in the mask `asked`."""

    def find() -> list[np.ndarray]:
        centred = features.astype(np.float32) - features[features.any(axis=1)].mean(0, np.float32)
        directions = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
        near = [
            _neighbours(directions, asked, BY_FEATURES),
            _neighbours(likeness.rings(looks), asked, BY_RINGS),
        ]
        pairs, kept = np.unique(np.sort(np.hstack(near), axis=0), axis=1), []
        with progress.bar("Looking for altered copies", pairs.shape[1]) as advance:
            for some in np.array_split(pairs, pairs.shape[1] // 1024 + 1, axis=1):
                found = alignment.agreement(*looks["detail"][some])
                kept.append(some[:, found >= alignment.COPY_FROM])
                advance(some.shape[1])
        return [np.hstack(kept)]

    key = storage.fingerprint(["copies", REVISION, storage.digest(digests, features, asked)])
    [pairs] = cache.kept(storage.cache_folder() / "features" / key / "copies.npz", ["pairs"], find)
    return pairs


def _neighbours(points: np.ndarray, asked: np.ndarray, count: int) -> np.ndarray:
    """`[2, pairs]`: each row in `asked`, with each of the `count` others that seem nearest."""
    points = (points - points.mean(axis=0)).astype(np.float32)
    everyone, rng, found = np.arange(len(points)), np.random.default_rng(0), []
    for _ in range(TREES if len(points) > LEAF else 1):
        for leaf in _leaves(points, everyone, rng):
            others, own = points[leaf], leaf[asked[leaf]]
            for rows in np.array_split(own, len(own) // 512 + 1):
                gaps = np.square(others).sum(axis=1) - 2 * points[rows] @ others.T
                gaps[rows[:, None] == leaf] = np.inf
                for _ in range(min(count, len(leaf) - 1)):
                    at = np.arange(len(rows)), gaps.argmin(axis=1)
                    found.append(np.stack([rows, leaf[at[1]]]))
                    gaps[at] = np.inf
    pairs = np.unique(np.hstack([np.empty((2, 0), int), *found]), axis=1)
    pairs = pairs[:, np.lexsort((np.square(np.subtract(*points[pairs])).sum(axis=1), pairs[0]))]
    return pairs[:, np.arange(pairs.shape[1]) - np.searchsorted(pairs[0], pairs[0]) < count]


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Overlapping sets of `rows`, in one of which a point is likely to meet its neighbours."""
    if len(rows) <= LEAF:
        yield rows
        return
    order = rows[np.argsort(points[rows] @ np.subtract(*points[rng.choice(rows, 2)]))]
    size = round((0.5 + SPILL) * len(rows))
    yield from _leaves(points, order[:size], rng)
    yield from _leaves(points, order[-size:], rng)
