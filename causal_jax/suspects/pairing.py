"""Choosing the images between which a suspect is exchanged, and making the altered ones."""

import dataclasses
import functools
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax.data.images import Images
from causal_jax.data.made_images import MadeImage, digest_at
from causal_jax.data.record import Dataset
from causal_jax.suspects.protocol import Swap

REVISION = 1
"""Raise it when any built-in swap gives other pixels, as the cache keeps their features."""


def draw_trios(
    says: np.ndarray, labels: np.ndarray, possible: np.ndarray, pairs: int, seed: int
) -> np.ndarray:
    """`[2 × pairs, 3]`: a host, a donor of another class, and a donor of its own.

    Hosts come in pairs that are each other's donors. One is typical of a class that the suspect
    speaks for, and the other is of a class in which the suspect speaks against that one. `says`
    is the suspect's probability of each class. It is empty if no two such classes can take part.
    """
    rng = np.random.default_rng([seed, 5])
    members = {
        c: own
        for c in np.unique(labels)
        if len(own := np.flatnonzero(possible & (labels == c))) > 1
    }
    if len(members) < 2:
        return np.empty((0, 3), int)
    classes = list(members)
    means = np.array([says[members[c]][:, classes].mean(axis=0) for c in classes])
    gaps = (np.diag(means) - means).T.clip(1e-3) ** 2 * ~np.eye(len(classes), dtype=bool)

    @functools.cache
    def typical(label: int, of: int) -> np.ndarray:
        """Those of a class that the suspect most, or least, gives to the class `of`."""
        order = np.argsort(says[members[label], of] * (-1 if label == of else 1), kind="stable")
        return members[label][order[: max(2, len(order) // 2)]]

    trios = []
    for cell in rng.choice(gaps.size, pairs, p=gaps.ravel() / gaps.sum()):
        told, other = (classes[at] for at in divmod(cell, len(classes)))
        (a, like_a), (b, like_b) = (rng.choice(typical(c, told), 2, False) for c in (told, other))
        trios += [(a, b, like_a), (b, a, like_b)]
    return np.array(trios)


def altered(swap: Swap, data: Dataset, trios: np.ndarray) -> Dataset:
    """Each host twice: with its suspect swapped, and as the control."""
    control = swap.control or (lambda row, donor, _: swap.images(row, donor))
    both = [
        [(swap.images, [row, other]), (control, [row, own, other])]
        for row, other, own in trios.tolist()
    ]
    return _made([each for pair in both for each in pair], swap, data)


def swapped(swap: Swap, data: Dataset, pairs: np.ndarray) -> Dataset:
    """The first image of each pair, with the suspect of the second."""
    return _made([(swap.images, pair) for pair in pairs.tolist()], swap, data)


def _made(jobs: list[tuple[Any, list[int]]], swap: Swap, data: Dataset) -> Dataset:
    """Each job is a function of some rows, the first of which is the host."""
    images = data.images
    assert images is not None
    if swap.prepare:
        swap.prepare(np.unique([row for _, rows in jobs for row in rows]))
    recipe, digest = swap.recipe, functools.cache(functools.partial(digest_at, images))
    made = [
        MadeImage(
            functools.partial(make, *rows),
            recipe and 4 * storage.fingerprint([REVISION, recipe, *map(digest, rows)]),
        )
        for make, rows in jobs
    ]
    inputs = Images(made, images.shape[1])
    return dataclasses.replace(
        data.take(np.array([rows[0] for _, rows in jobs])),
        inputs=inputs if isinstance(images, Images) else np.stack([each.make() for each in made]),
        originals=None,
        tokens=None,
        general=None,
    )
