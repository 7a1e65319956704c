"""How right the verdict and its advice are, on 39 tasks with real images.

    python experiments/suite/run.py DATASETS --out runs/suite

DATASETS holds waterbirds/, celeba.csv, ham/, flowers/, trash/, xrays/ and PACS/, as
docs/benchmarks.md describes. docs/results.md has the figures. The true cue scores the results,
and stands in for a person's eye in a review. Only `told` is given it.
"""

import csv
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import DESIGNED_ON, OVERLAYS, SET_ASIDE, Task, drawn

import causal_jax
from causal_jax.cli import runtime
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable

MATCH, SHOWN = 0.8, 5
"""The AUC from which a suspect is the true cue, and the suspects that a person looks at."""

Outcome = dict[str, Any]


class Trial:
    """One task's table, and the fits that a user could make of it."""

    def __init__(self, task: Task, root: Path, folder: Path) -> None:
        (folder / "images").mkdir(parents=True, exist_ok=True)
        self.rows, self.folder = drawn(task, root, folder / "images"), folder
        self.cue = {
            os.path.relpath(str(row["path"]), folder): row["cue"] == "yes" for row in self.rows
        }
        self.columns = ["path", "label", "split", "group"] + ["source"] * (
            task.confounded == "column"
        )
        for row in self.rows:
            row["source"] = "north" if row["label"] == self.rows[0]["label"] else "south"

    def fit(self, name: str, *more: str, **answers: Any) -> causal_jax.Classifier:
        with (file := self.folder / f"{name}.csv").open("w") as opened:
            table = csv.DictWriter(opened, [*self.columns, *more], extrasaction="ignore")
            table.writeheader()
            table.writerows(self.rows)
        out = self.folder / name
        return causal_jax.fit(
            file, out=out, overwrite=True, then=causal_jax.write_report, **answers
        )

    def test(
        self, model: causal_jax.Classifier, column: str
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each class of the test, a column's cells and the true cue."""
        table = model.to_arrow()
        names, split, labels, cells = (
            table[n].to_numpy() for n in ("name", "split", "label", column)
        )
        for label in np.unique(labels):
            own = (split == "test") & (labels == label)
            yield (
                cells[own] == label if column == "answer" else cells[own],
                np.array([self.cue[n] for n in names[own]]),
            )

    def groups(self, model: causal_jax.Classifier) -> list[float]:
        """The accuracy of the worst group, and the mean of all groups."""
        each = [
            right[cue == has].mean()
            for right, cue in self.test(model, "answer")
            for has in set(cue)
        ]
        return [100 * min(each), 100 * float(np.mean(each))]

    def match(self, model: causal_jax.Classifier, name: str) -> float:
        """The AUC of a suspect for the true cue, within the classes."""
        each = [roc_auc_score(cue, says) for says, cue in self.test(model, f"support:{name}")]
        return float(np.mean(np.maximum(each, np.subtract(1, each))))


def names_in(model: causal_jax.Classifier, *keys: str) -> list[str]:
    return [suspect["name"] for key in keys for suspect in model.summary.get(key, ())]


def outcome_of(task: Task, trial: Trial) -> Outcome:
    plain = trial.fit("plain")
    accused, shown = names_in(plain, "shortcuts"), names_in(plain, "shortcuts", "open")[:SHOWN]
    found: Outcome = {"verdict": plain.summary["verdict"], "accused": accused, "shown": shown}
    found |= {"plain": trial.groups(plain)}
    found |= {"advice": trial.groups(trial.fit("advice", ignore=accused) if accused else plain)}
    found["confounded"] = any(s.get("gives_away") for s in plain.summary["open"])
    if task.agrees is None:
        return found | {"rounds": _rounds_to_clear(plain, trial)}
    matches = [trial.match(plain, name) for name in shown]
    best = [shown[int(np.argmax(matches))]] if shown else []
    reviewed = trial.fit(
        "reviewed", ignore=best, accept=[name for name in shown if name not in best]
    )
    return found | {
        "matches": matches,
        "reviewed": trial.groups(reviewed),
        "told": trial.groups(trial.fit("told", "cue", ignore="column:cue")),
    }


def _rounds_to_clear(model: causal_jax.Classifier, trial: Trial) -> int | None:
    """Every question is accepted, for up to two rounds."""
    accepted: list[str] = []
    for rounds in range(3):
        if model.summary["verdict"] == "clear":
            return rounds
        if rounds < 2:
            accepted += names_in(model, "open")
            model = trial.fit(f"round-{rounds + 1}", accept=accepted)
    return None


def each_task(outcomes: dict[str, Outcome]) -> ReportTable:
    def cells(found: Outcome) -> list[str]:
        places = [at for at, auc in enumerate(found.get("matches", ()), 1) if auc >= MATCH]
        cue = f"{found['shown'][places[0] - 1]} (no. {places[0]})" if places else "–"
        worst = (
            f"{found[n][0]:.0f}" if n in found else "–"
            for n in ("plain", "advice", "reviewed", "told")
        )
        verdict = "confounded" if found["confounded"] else found["verdict"]
        return [verdict, cue, *worst, str(found.get("rounds", "–")).replace("None", "never")]

    header = [
        "Task",
        "Verdict",
        "The cue",
        "Plain",
        "Advice",
        "Reviewed",
        "Told",
        "Rounds to clear",
    ]
    return ReportTable(
        "Worst-group accuracy (%)", header, [[n, *cells(o)] for n, o in outcomes.items()], []
    )


def overall(tasks: dict[str, Task], outcomes: dict[str, Outcome]) -> dict[str, str]:
    def those(*conditions: bool) -> str:
        return f"{sum(conditions)} of {len(conditions)}"

    cued = [o for n, o in outcomes.items() if tasks[n].agrees]
    clean = [o for n, o in outcomes.items() if not (tasks[n].agrees or tasks[n].confounded)]
    always = [o for n, o in outcomes.items() if tasks[n].agrees == 1 and tasks[n].plant in OVERLAYS]
    advised = [o for o in outcomes.values() if o["accused"]]
    costly = [o for o in cued if o["plain"][1] - o["plain"][0] >= 7.5]
    # With no counter-example, the true column tells nothing that the labels don't.
    paired = [o for n, o in outcomes.items() if 0 < (tasks[n].agrees or 0) < 1]
    plain, reviewed, told = (
        np.mean([o[n][0] for o in paired]) for n in ("plain", "reviewed", "told")
    )
    gained = np.mean([o["advice"][0] - o["plain"][0] for o in always])
    return {
        "The cue is among the five shown": those(
            *(max(o["matches"], default=0) >= MATCH for o in cued)
        ),
        "The cue is the first": those(*(max(o["matches"][:1], default=0) >= MATCH for o in cued)),
        "Worst group: plain, reviewed, told": f"{plain:.1f}, {reviewed:.1f}, {told:.1f}",
        "A review's share of the way to told": f"{(reviewed - plain) / (told - plain):.0%}",
        "No counter-example: the overlay is a shortcut": those(
            *("mark" in o["accused"] for o in always)
        ),
        "No counter-example: points gained": f"{gained:.0f}",
        "A shortcut on clean or mislabelled data": those(*(bool(o["accused"]) for o in clean)),
        "Advice that costs the groups' mean 3 points": those(
            *(o["plain"][1] - o["advice"][1] > 3 for o in advised)
        ),
        "Clear within two rounds, with no cue": those(*(o["rounds"] is not None for o in clean)),
        "Clear unasked, with a cost of 15 points": those(
            *(o["verdict"] == "clear" for o in costly)
        ),
    }


def main(datasets: Path, out: Path = Path("runs/suite"), only: str = "") -> None:
    """`--only` is a pattern for the tasks' names. A finished task is not run again."""
    with runtime.started("auto"), warnings.catch_warnings(action="ignore"):
        for title, tasks in {"Designed on": DESIGNED_ON, "Set aside": SET_ASIDE}.items():
            outcomes = {}
            for name in (name for name in tasks if re.search(only, f"{title}: {name}")):
                folder = out.resolve() / re.sub(r"\W+", "-", name)
                if not (file := folder / "outcome.json").exists():
                    trial = Trial(tasks[name], datasets.resolve(), folder)
                    file.write_text(json.dumps(outcome_of(tasks[name], trial)))
                outcomes[name] = json.loads(file.read_text())
            if outcomes:
                print(formats.terminal(each_task(outcomes)))
                print(
                    formats.terminal(
                        ReportTable(
                            title, ["", ""], [[*x] for x in overall(tasks, outcomes).items()], []
                        )
                    )
                )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
