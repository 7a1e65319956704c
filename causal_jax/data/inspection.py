"""Saying what is in a user's data."""

import os
from typing import Any

from causal_jax.data import checks, readers, screening
from causal_jax.data.images import Images
from causal_jax.data.readers import Data
from causal_jax.data.record import Dataset


def counts_of(data: Dataset) -> dict[str, dict[str, int]]:
    """The number of examples by domain and class."""
    rows = zip(data.domain_names, data.counts().tolist(), strict=True)
    return {domain: dict(zip(data.classes, row, strict=True)) for domain, row in rows}


def inspect(data: Data, *, splits: str | os.PathLike | None = None) -> dict[str, Any]:
    """The `counts` by domain and class, the `unreadable` files, and `concerns` in plain words.

    >>> inspect(([[0.0], [1.0], [2.0]], ["cat", "dog", "dog"], ["a", "a", "b"]))["counts"]
    {'a': {'cat': 1, 'dog': 1}, 'b': {'cat': 0, 'dog': 1}}
    """
    dataset, bad = readers.read(data, splits=splits), {}
    if isinstance(images := dataset.inputs, Images):
        bad = {str(images.files[row]): why for row, why in screening.unreadable(images).items()}
    return {
        "name": dataset.name,
        "kind": "images" if dataset.holds_images else "features",
        "examples": len(dataset),
        "counts": counts_of(dataset),
        "unreadable": bad,
        "concerns": checks.concerns(dataset),
    }
