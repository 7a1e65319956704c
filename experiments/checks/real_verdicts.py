"""The verdict of a default `fit` on real images that are clean, or too few.

    python experiments/checks/real_verdicts.py WATERBIRDS CELEBA

Each draw has its own sample and seed. CelebA's folder is as for experiments/shortcuts.py.
"""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

import causal_jax
from causal_jax import Dataset
from causal_jax.cli import runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.datasets import halves
from causal_jax.data.record import Subset
from causal_jax.report import formats
from causal_jax.report.tables import Table

VERDICTS = ("shortcut", "unclear", "clear")


def drawn(data: Dataset, among: np.ndarray, size: int, seed: int, shuffled: bool) -> Dataset:
    """With no columns, or with its own in another order."""
    rng = np.random.default_rng([seed, 1])
    data = data.take(rng.permutation(np.flatnonzero(among))[:size])
    columns = {name: rng.permutation(cells) for name, cells in data.columns.items() if shuffled}
    return dataclasses.replace(data, parts=None, columns=columns)


def main(waterbirds: Path, celeba: Path, draws: int = 10) -> None:
    with runtime.started("auto"), warnings.catch_warnings(action="ignore"):
        read = datasets.load("waterbirds", waterbirds), halves.celeba(celeba)
        birds, faces = (stages.check(data, False).data for data in read)
        fair, women = ~birds.listed(Subset.TRAIN), faces.columns["sex"] == "woman"
        tasks = {
            "Waterbirds, 200 training images (a shortcut)": (birds, ~fair, 200, False),
            "Waterbirds, 4,000 with balanced places, and the place shuffled": (
                birds,
                fair,
                4000,
                True,
            ),
            "CelebA, 2,500 women": (faces, women, 2500, False),
        }
        rows = []
        for name, (data, among, size, shuffled) in tasks.items():
            samples = (drawn(data, among, size, seed, shuffled) for seed in range(draws))
            fits = [causal_jax.fit(each, seed=seed).summary for seed, each in enumerate(samples)]
            counts = (sum(summary["verdict"] == v for summary in fits) for v in VERDICTS)
            found = sorted({s["name"] for summary in fits for s in summary["shortcuts"]})
            rows.append([name, *map(str, counts), ", ".join(found)])
    print(formats.terminal(Table("Verdicts", ["Data", *VERDICTS, "Found"], rows, [])))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
