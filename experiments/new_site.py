"""Leaves each of HAM10000's sources out, and adapts the model to it.

    python experiments/new_site.py ham10000

Half of the left-out site's lesions are scored. Adaptation gets images of the other half alone.
docs/results.md has the figures.
"""

import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from common.halves import MALIGNANT
from typer import Argument, Option

import causal_jax
from causal_jax.algorithms.linear import DECAY, Scaling
from causal_jax.classifier.model import Classifier
from causal_jax.cli import options, runtime
from causal_jax.data import checks, readers
from causal_jax.data.record import Dataset
from causal_jax.data.splits import deal
from causal_jax.errors import DataWarning
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable
from causal_jax.rule import Rule
from causal_jax.training import logistic

FEW = (20, 100)


def methods(
    model: Classifier, pool: Dataset, test: Dataset, seeds: int
) -> Iterator[tuple[str, Examples]]:
    """Each method's answers on `test`, once for each random sample that it is given."""

    def by(adapted: Classifier) -> Examples:
        return Examples(test, adapted.probabilities(test), rule=adapted.rule)

    yield "None", by(model)
    unlabelled = causal_jax.adapt(model, pool, unlabelled=True)
    print(
        test.domain_names[0],
        f"is {pool.labels.mean():.1%} malignant:",
        unlabelled.summary["adaptation"],
    )
    yield "Unlabelled images", by(unlabelled)
    yield (
        "The prevalence (uses the labels)",
        by(causal_jax.adapt(model, prevalence=pool.labels.mean())),
    )
    z, z_test = (np.asarray(model.features(each)[1].vectors) for each in (pool, test))
    for seed in range(seeds):
        for size in FEW:
            rows = np.random.default_rng(seed).permutation(len(pool))[:size]
            yield f"{size} labelled", by(causal_jax.adapt(model, pool.take(rows)))
            yield f"A head on those {size} alone", alone(z[rows], pool.labels[rows], z_test, test)


def alone(z: np.ndarray, labels: np.ndarray, z_test: np.ndarray, test: Dataset) -> Examples:
    """A balanced head, whose probabilities are then moved to the sample's class shares."""
    scaling = Scaling.of(z, embedded=True)
    shares = (np.bincount(labels, minlength=2) + 1) / (len(z) + 2)
    head = logistic.fit(scaling(z), labels, 2, decay=DECAY * 100, weights=1 / shares[labels])
    found = Examples.of_logits(test, head(scaling(z_test))[0] + np.log(shares))
    return dataclasses.replace(found, rule=Rule(cutoffs=tuple(shares)))


def main(
    folder: Annotated[Path, Argument(help="HAM10000's images and table.")],
    most: Annotated[int, Option(help="The most images to take from each source.")] = 1000,
    seeds: options.Seeds = 5,
    backbone: options.Backbone = None,
    backend: options.Backend = "auto",
) -> None:
    warnings.simplefilter("ignore", DataWarning)
    figures: dict[str, dict[str, list[list[float]]]] = {}
    with runtime.started(backend):
        data = readers.read(folder, columns={"positive": MALIGNANT}).at_most(most)
        data = dataclasses.replace(checks.review(checks.screen(data)).data, columns={})
        for name in data.domain_names:
            model, site = causal_jax.fit(data, targets=[name], backbone=backbone), data.only([name])
            scored = deal(site, 2, 0) == 0
            for method, answers in methods(model, site.take(~scored), site.take(scored), seeds):
                found = evaluation(answers, None, name)
                own = (found.diagnoses or [])[0]
                row = [found.balanced_accuracy, own["auc"].value, own.calibration_error.value]
                figures.setdefault(method, {}).setdefault(name, []).append(row)
    rows = []
    for method, sites in figures.items():
        means = [100 * np.mean(each, axis=0) for each in sites.values()]
        rows.append(
            [method, *(" / ".join(f"{x:.1f}" for x in m) for m in (*means, np.mean(means, axis=0)))]
        )
    title = "Balanced accuracy / AUC / calibration error (%)"
    print(
        formats.terminal(ReportTable(title, ["Adaptation", *data.domain_names, "Mean"], rows, []))
    )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
