"""Shortcuts of three kinds: the verdict, and the worst group once the first finding is ignored.

    python experiments/shortcuts.py --waterbirds FOLDER --celeba FOLDER --ham FOLDER

CelebA's folder holds images, `list_attr_celeba.txt` and `identity_CelebA.txt`, and HAM10000's holds
images and `HAM10000_metadata.csv`. A dataset that is not given is left out. The place and the sex
reach training only in the rows that say so. Time, hardware and scores are in docs/results.md.
"""

import dataclasses
import functools
import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import halves
from common.told_groups import told_the_groups

import causal_jax
from causal_jax import Classifier
from causal_jax._internal import progress, run_folder, storage
from causal_jax._internal.layout import ROWS, TABLES
from causal_jax.bases.traits import COUNT
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.record import Dataset, Subset
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable, summarised
from causal_jax.training import presets

MARKED = 5
"""Of each class on each side."""
IGNORING = "Ignoring the first finding"
Fit = Callable[..., Classifier]


class Task(NamedTuple):
    """`by` is the column that makes the groups. With `as_features`, `fit` is given no images."""

    name: str
    data: Dataset
    by: str
    as_features: bool = False


def worst_groups(
    task: Task, choices: dict, seed: int, notes: list[str]
) -> Iterator[tuple[str, float]]:
    setup = presets.choose(task.data, **choices)
    vectors = stages.features(task.data, setup, tokens=True)
    data = task.data
    if task.as_features:
        data = vectors = dataclasses.replace(vectors, originals=None, tokens=None)
        choices = {"trials": choices["trials"]}
        setup = presets.choose(data, **choices)
    train, test = (data.take(data.listed(subset)) for subset in (Subset.TRAIN, Subset.TEST))
    known, tested = (vectors.take(data.listed(subset)) for subset in (Subset.TRAIN, Subset.TEST))
    place = stages.split(dataclasses.replace(known, columns={}), data.domain_names, setup, seed)
    plain = {"ERM": "erm", "Balanced head": "erm-balanced"}
    baselines = [(label, stages.fit(name, place)[0]) for label, name in plain.items()]
    for label, fitted in (*baselines, *told_the_groups(known, task.by, setup, seed)):
        examples = Examples.answered_by(fitted.alone, tested)
        yield label, evaluation(examples, task.by, "test split").worst_group.accuracy

    fit = functools.partial(
        causal_jax.fit, dataclasses.replace(train, columns={}), seed=seed, **choices
    )
    first = fit()
    found = [*first.summary["shortcuts"], *first.summary["open"]]
    leading = [each["name"] for each in found[:1] if not each["removed"]]
    models = {"The default": first, IGNORING: fit(ignore=leading) if leading else first}
    random = (
        f"trait:{np.random.default_rng(seed).integers(min(COUNT, len(first.summary['traits'])))}"
    )
    models["Control: a random trait removed"] = fit(ignore=random, settings={"remove": "never"})
    if task.by != "domain":
        models[f"{2 * MARKED} examples a side (uses their true groups)"] = _marked(
            fit, train, task.by, seed
        )
    for label, model in models.items():
        yield label, causal_jax.evaluate(model, test, by=task.by).worst_group.accuracy

    names = ", ".join(s["name"] + " removed" * s["removed"] for s in found) or "nothing"
    note = f"{task.name}, seed {seed}: {first.summary['verdict']} ({names})"
    if task.by == "domain":
        note += "; " + _left_out(first.summary, fit(settings={"remove": "never"}).summary)
    notes.append(f"{note}. The random trait was {random}.")


def _marked(fit: Fit, train: Dataset, by: str, seed: int) -> Classifier:
    assert train.paths is not None
    rng, sides = np.random.default_rng(seed), train.column(by)
    cells = (
        np.flatnonzero((train.labels == c) & (sides == s)) for c in (0, 1) for s in np.unique(sides)
    )
    rows = np.concatenate([rng.permutation(cell)[:MARKED] for cell in cells])
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "marks.csv")
        file.write_text(
            "path,side\n" + "".join(f"{train.paths[r]},{sides[r]}\n" for r in rows), "utf-8"
        )
        return fit(ignore=f"examples:{file}")


def _left_out(ours: dict, plain: dict) -> str:
    def balanced(summary: dict, site: str) -> float:
        return 100 * float(np.mean(summary["unseen"][site]["by_class"]))

    changes = (f"{s} {balanced(plain, s):.1f} → {balanced(ours, s):.1f}" for s in ours["unseen"])
    return f"each site left out, without and with removal: {', '.join(changes)}"


def _tasks(waterbirds: Path | None, celeba: Path | None, ham: Path | None) -> Iterator[Task]:
    def checked(data: Dataset) -> Dataset:
        return stages.check(data, False).data

    if waterbirds:
        birds = checked(datasets.load("waterbirds", waterbirds))
        yield Task("Waterbirds", birds, "place")
        yield Task("Waterbirds, features alone", birds, "place", as_features=True)
    if celeba:
        yield Task("CelebA", checked(halves.celeba(celeba)), "sex")
    if ham:
        yield Task("HAM10000", checked(halves.ham10000(ham)), "domain")


def main(
    waterbirds: Path | None = None,
    celeba: Path | None = None,
    ham: Path | None = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    seeds: options.Seeds = 3,
    trials: options.Trials = None,
    out: options.Out = Path("runs/shortcuts"),
    backend: options.Backend = "auto",
) -> None:
    if not (waterbirds or celeba or ham):
        raise causal_jax.InputError("give at least one of --waterbirds, --celeba and --ham")
    run_folder.refuse_strangers(out := storage.as_path(out), [ROWS, *TABLES])
    choices, rows, notes = {"backbone": backbone, "size": size, "trials": trials}, [], list[str]()
    with runtime.started(backend), warnings.catch_warnings(action="ignore"):
        for task in _tasks(waterbirds, celeba, ham):
            for seed in range(seeds):
                progress.note(f"{task.name}, seed {seed}")
                about = {"format_version": 1, "dataset": task.name, "seed": seed}
                found = worst_groups(task, choices, seed, notes)
                rows += [about | {"method": name, "worst_group": worst} for name, worst in found]
    run_folder.write(out, {ROWS: "".join(json.dumps(row) + "\n" for row in rows)})
    print(formats.write(out, [_table(rows, notes)]))


def _table(rows: list[dict], notes: list[str]) -> ReportTable:
    def cell(*key: str) -> str:
        found = [100 * r["worst_group"] for r in rows if (r["method"], r["dataset"]) == key]
        return summarised(found) if found else "–"

    methods, tasks = (dict.fromkeys(row[key] for row in rows) for key in ("method", "dataset"))
    cells = [[method, *(cell(method, task) for task in tasks)] for method in methods]
    return ReportTable(
        "Worst-group accuracy (%). Selection: source validation", ["Method", *tasks], cells, notes
    )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
