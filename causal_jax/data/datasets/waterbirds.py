"""Waterbirds, from "Distributionally Robust Neural Networks for Group Shifts" (Sagawa et al.)."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from causal_jax.data.readers import read
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError

CLASSES, PLACES = ("landbird", "waterbird"), ("land", "water")
SOURCE_SIZES = (900, 450)
"""The landbirds and waterbirds of each source in `two_sources`."""


def load(source: str | Path | None) -> Dataset:
    """One domain with its own splits. The column `place` holds the true backgrounds."""
    if source is None:
        raise InputError(
            "waterbirds has no download that we can verify; pass --data with the folder that "
            "holds its metadata.csv"
        )
    data = read(source, columns=["domain=none"])
    if data.classes != ("0", "1") or "place" not in data.columns:
        raise InputError(
            f"{source} is not Waterbirds; its metadata.csv has the columns y and place"
        )
    places = np.array(PLACES)[data.columns["place"].astype(int)]
    return dataclasses.replace(data, name="waterbirds", classes=CLASSES, columns={"place": places})


def two_sources(data: Dataset, usual: Sequence[float], seed: int) -> Dataset:
    """Sources in which birds have their usual background `usual` of the time, and a `test` target.

    They are drawn, without overlap, from the training and validation images.
    """
    rng, test = np.random.default_rng(seed), data.listed(Subset.TEST)
    agrees = (data.columns["place"] == PLACES[1]) == data.labels
    domains = np.where(test, len(usual), -1)
    scale = min(1.0, (~test).sum() / 5994)  # A smaller copy gives smaller sources.
    for source, share in enumerate(usual):
        for label, size in enumerate(SOURCE_SIZES):
            for kind, part in ((True, share), (False, 1 - share)):
                free = np.flatnonzero((domains < 0) & (data.labels == label) & (agrees == kind))
                domains[rng.permutation(free)[: round(scale * size * part)]] = source
    names = (*(f"{share:.0%}" for share in usual), "test")
    drawn = dataclasses.replace(data, domains=domains, domain_names=names, parts=None)
    return drawn.take(domains >= 0)
