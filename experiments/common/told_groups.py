"""Baselines that are told the true groups, and so show what is within reach."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from causal_jax.commands import stages
from causal_jax.data.record import Dataset
from causal_jax.training.fitted import Fitted
from causal_jax.training.setup import Setup


def told_the_groups(
    train: Dataset, by: str, setup: Setup, seed: int, held: Dataset | None = None
) -> Iterator[tuple[str, Fitted]]:
    """GroupDRO over each class under each value of a column, and DFR: a head that weighs those
    groups equally, on `held` examples if there are any."""

    def fitted(name: str, data: Dataset, *, classes_apart: bool) -> Fitted:
        values, groups = np.unique(data.column(by), return_inverse=True)
        groups = (groups + classes_apart * len(values) * data.labels).astype(np.int32)
        names = tuple(map(str, range(groups.max() + 1)))
        data = dataclasses.replace(data, domains=groups, domain_names=names)
        return stages.fit(name, stages.split(data, names, setup, seed))[0]

    yield "GroupDRO (uses the true groups)", fitted("groupdro", train, classes_apart=True)
    yield "DFR (uses the true groups)", fitted("erm-balanced", held or train, classes_apart=False)
