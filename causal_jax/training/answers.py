"""The logits and accuracy of fitted classifiers and their controls, on one domain."""

from collections.abc import Sequence

import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.training.evaluation import logits_of_all
from causal_jax.training.fitted import Fitted


def family_logits(
    runs: Sequence[Fitted], data: Dataset, *, last: bool = False
) -> list[dict[str, np.ndarray]]:
    """For each run, logits `[classifiers, n, classes]` under `model` and each control's name."""
    members = [member for run in runs for group in run.family.values() for member in group]
    found: dict[Fitted, np.ndarray] = {}
    for backbone in {member.backbone for member in members}:
        same = [member for member in members if member.backbone is backbone]
        networks = [member.last.network if last else member.network for member in same]
        found |= dict(zip(same, logits_of_all(networks, same[0].inputs_of(data)), strict=True))
    return [
        {name: np.stack([found[member] for member in group]) for name, group in run.family.items()}
        for run in runs
    ]


def hits(
    runs: Sequence[Fitted], data: Dataset, *, last: bool = False
) -> list[dict[str, np.ndarray]]:
    """For each run's model and controls, `[n]`: the share of the classifiers that are right."""
    return [
        {name: (each.argmax(axis=2) == data.labels).mean(axis=0) for name, each in family.items()}
        for family in family_logits(runs, data, last=last)
    ]
