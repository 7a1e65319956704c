"""Saying what is in a user's data."""

import os
from typing import Any

import numpy as np

from causal_jax._internal.wording import recording
from causal_jax.data import checks, screening
from causal_jax.data.images import Images
from causal_jax.data.readers import Columns, Data, tasks
from causal_jax.data.readers.dispatch import read_with
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset, Subset


def inspect(
    data: Data,
    *,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """What `fit` would make of the data. The arguments are those of `readers.read`.

    Returns:
        The `counts` by domain and class and those of the `splits`; the `unreadable` files;
        `concerns` in plain words; `notes` on what was skipped or interpreted; the `reading` of
        files, columns and folders; and how well the `domain_predicts_class`. With many labels an
        image, `labels` has the `counts` and the last of those for each one instead.

    >>> inspect(([[0.0], [1.0], [2.0]], ["cat", "dog", "dog"], ["a", "a", "b"]))["counts"]
    {'a': {'cat': 1, 'dog': 1}, 'b': {'cat': 0, 'dog': 1}}
    """
    options = Options.checked(columns, encoding)
    dataset, bad = read_with(data, options, splits), {}
    with recording() as said:
        if isinstance(dataset.inputs, Images):
            images, faults = screening.survey(dataset.inputs)
            bad = {str(images.files[row]): why for row, why in faults.items()}
            dataset = screening.stretched(dataset.with_inputs(images))
    labels, concerns = {}, checks.concerns(dataset)
    for name in dataset.tasks:  # One at a time, as each is a copy of the features.
        labels[name] = _by_domain(own := tasks.of_label(dataset, name))
        if why := tasks.too_few(own):
            concerns.append(f"{name} will be skipped, as {why}")
    sizes = {subset.name.lower(): int(dataset.listed(subset).sum()) for subset in Subset if subset}
    return {
        "name": dataset.name,
        "kind": "images" if dataset.holds_images else "features",
        "examples": len(dataset),
        **({"labels": labels} if labels else _by_domain(dataset)),
        "splits": {name: size for name, size in sizes.items() if size},
        "unreadable": bad,
        "concerns": concerns,
        "notes": [*dataset.notes, *said],
        "reading": options.account,
    }


def _by_domain(data: Dataset) -> dict[str, Any]:
    rows = zip(data.domain_names, data.counts().tolist(), strict=True)
    return {
        "counts": {domain: dict(zip(data.classes, row, strict=True)) for domain, row in rows},
        "domain_predicts_class": _domain_predicts_class(data),
    }


def _domain_predicts_class(data: Dataset) -> dict[str, float]:
    """The balanced accuracy of the best guess from the domain alone, and that of any guess."""
    counts = data.counts()[:, np.unique(data.labels)]
    shares = counts / counts.sum(axis=0)
    classes = max(counts.shape[1], 1)
    return {
        "balanced_accuracy": float(shares.max(axis=1, initial=0).sum() / classes),
        "guessing": 1 / classes,
    }
