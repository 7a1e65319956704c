"""Waterbirds: worst-group accuracy with a frozen backbone, beside baselines and controls.

    python experiments/waterbirds.py --data WATERBIRDS_FOLDER

The true backgrounds reach training only in the rows marked as using them. The validation split is
balanced over the backgrounds, which would hand that knowledge to the choice of settings, so a fifth
of the training split validates in its place. Time, hardware and scores are in docs/results.md.
"""

import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path

from common.told_groups import told_the_groups

from causal_jax._internal import progress, run_folder, storage
from causal_jax._internal.layout import ROWS, TABLES
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.datasets.waterbirds import two_sources
from causal_jax.data.record import Dataset, Subset
from causal_jax.evidence.accuracy import evaluation
from causal_jax.evidence.examples import Examples
from causal_jax.removal.loop import cleaned, context_of
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable, summarised
from causal_jax.training import presets
from causal_jax.training.fitted import Fitted
from causal_jax.training.setup import Reviewed, Setup
from causal_jax.training.workspace import Workspace

SETTINGS = {"One domain": (), "Two domains: 95% and 75%": (0.95, 0.75)}
IGNORED = {"--ignore background": "background", "Control: --ignore object": "object"}
BASELINES = {"ERM": "erm", "Balanced head": "erm-balanced", "IRM": "irm", "CACE-ND": "cace-nd"}
Named = Iterator[tuple[str, Fitted]]


def ours(train: Dataset, setup: Setup, seed: int, removed: list[str]) -> Named:
    """The baselines, the default, and with one domain a removal beside its controls."""
    place = stages.split(dataclasses.replace(train, columns={}), train.domain_names, setup, seed)
    for label, name in BASELINES.items():
        if name != "irm" or len(train.domain_names) > 1:
            yield label, stages.fit(name, place)[0]
    (fitted, method), context = stages.fit("pns-parts", place), context_of(place, traits=False)
    default = cleaned(fitted, method, place, context)
    removed += [suspect.name for suspect in default.unasked]
    yield "The default", default.fitted

    for label, name in IGNORED.items() if len(train.domain_names) == 1 else ():
        told = dataclasses.replace(setup, ignore=(Reviewed(name),))
        own = dataclasses.replace(context, setup=told)
        yield label, cleaned(fitted, method, Workspace(place.sources, told, seed), own).fitted


def main(
    data: options.OptionalData = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    seeds: options.Seeds = 3,
    trials: options.Trials = None,
    steps: options.Steps = None,
    out: options.Out = Path("runs/waterbirds"),
    backend: options.Backend = "auto",
) -> None:
    out = storage.as_path(out)
    run_folder.refuse_strangers(out, [ROWS, *TABLES])
    with runtime.started(backend):
        raw = stages.check(datasets.load("waterbirds", data), False, official=True).data
        setup = presets.choose(raw, backbone=backbone, size=size, trials=trials, steps=steps)
        birds = stages.features(raw, setup, tokens=True)
        train, held, test = (
            dataclasses.replace(birds.take(birds.listed(subset)), parts=None)
            for subset in (Subset.TRAIN, Subset.VALIDATION, Subset.TEST)
        )
        rows, notes = [], []
        for setting, usual in SETTINGS.items():
            for seed in range(seeds):
                progress.note(f"{setting}, seed {seed}")
                drawn = two_sources(birds, usual, seed) if usual else None
                sources = drawn.only(drawn.domain_names[:-1]) if drawn else train
                removed = list[str]()
                for name, fitted in (
                    *ours(sources, setup, seed, removed),
                    *told_the_groups(sources, "place", setup, seed, None if usual else held),
                ):
                    found = evaluation(
                        Examples.answered_by(fitted.alone, test), "place", "test split"
                    )
                    about = {"dataset": raw.name, "setting": setting, "method": name, "seed": seed}
                    scores = {"worst_group": found.worst_group.accuracy, "accuracy": found.accuracy}
                    rows.append({"format_version": 1} | about | scores)
                notes.append(
                    f"{setting}, seed {seed}: {', '.join(removed) or 'nothing'} was removed "
                    "unasked."
                )
        run_folder.write(out, {ROWS: "".join(json.dumps(row) + "\n" for row in rows)})
        table = functools.partial(_table, rows)
        print(formats.write(out, [table("worst_group", notes), table("accuracy", [])]))


def _table(rows: list[dict], score: str, notes: list[str]) -> ReportTable:
    def cell(method: str, setting: str) -> str:
        found = [100 * r[score] for r in rows if (r["method"], r["setting"]) == (method, setting)]
        return summarised(found) if found else "–"

    methods = dict.fromkeys(row["method"] for row in reversed(rows))
    cells = [[name, *(cell(name, setting) for setting in SETTINGS)] for name in reversed(methods)]
    kind = "worst-group " * (score == "worst_group")
    title = f"Waterbirds: {kind}accuracy (%). Selection: source validation"
    return ReportTable(title, ["Method", *SETTINGS], cells, notes)


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
