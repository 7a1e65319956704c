"""What the removals that `fit` makes unasked do to a new domain, on tasks with two sources.

    python experiments/suite/unasked.py DATASETS --out runs/unasked

DATASETS is the suite's folder. In some tasks a cue is stronger in one source than in the other,
and a removal should help. In the rest there is none, but one source has wrong labels, so the true
cause looks just as unsteady. docs/results.md has the figures.
"""

import csv
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import tasks
from tasks import BOTTLES, CHESTS, ROSES, SHEETS, Task, birds, drawn, folders

import causal_jax
from causal_jax.cli import runtime
from causal_jax.errors import DataWarning
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable

Pair = tuple[Task, Task]


def weaker(task: Task, agrees: float, wrong: float = 0.0) -> Pair:
    return task, task._replace(agrees=agrees, wrong=wrong)


def noisier(task: Task, wrong: float) -> Pair:
    return task, task._replace(wrong=wrong)


BIRDS, METAL = Task(birds("y", "place"), 0.95), folders("trash", "glass", "metal")
CAUSES = {
    "place": Task(birds("place", "y"), 0.5),
    "plastic": Task(BOTTLES),
    "paper": Task(SHEETS),
    "sunflower": Task(folders("flowers", "daisy", "sunflower")),
    "pneumonia": Task(CHESTS),
}
PAIRS = {
    **{f"bird, place {agrees:.0%}": weaker(BIRDS, agrees) for agrees in (0.8, 0.7, 0.6, 0.5)},
    "bird, place 70%, 20% wrong": weaker(BIRDS, 0.7, 0.2),
    "plastic, low resolution 70%": weaker(Task(BOTTLES, 0.95, tasks.low_resolution), 0.7),
    "plastic, darkness 60%": weaker(Task(BOTTLES, 0.95, tasks.darkness), 0.6),
    "metal, cast 70%": weaker(Task(METAL, 0.95, tasks.cast), 0.7),
    "tulip, blur 70%": weaker(Task(ROSES, 0.95, tasks.blur), 0.7),
    "pneumonia, darkness 70%": weaker(Task(CHESTS, 0.95, tasks.darkness), 0.7),
    **{
        f"{name}, {wrong:.0%} wrong": noisier(task, wrong)
        for name, task in CAUSES.items()
        for wrong in (0.15, 0.3, 0.45)
    },
}


def table_of(pair: Pair, root: Path, folder: Path) -> Path:
    """Each source has half of the pool. Their tests together are the domain `new`."""
    rows = []
    for half, task in enumerate(pair):
        own = [e for e in task.pool(root) if zlib.adler32(e.group.encode()) % 2 == half]
        (images := folder / f"source{half}").mkdir(parents=True, exist_ok=True)
        for row in drawn(task._replace(pool=lambda _, own=own: own), root, images):
            rows.append(row | {"domain": images.name if row["split"] == "train" else "new"})
    with (file := folder / "table.csv").open("w") as opened:
        table = csv.DictWriter(opened, ["path", "label", "group", "domain"], extrasaction="ignore")
        table.writeheader()
        table.writerows(rows)
    return file


def main(datasets: Path, out: Path = Path("runs/unasked"), only: str = "") -> None:
    warnings.simplefilter("ignore", DataWarning)
    rows, gains = [], []
    with runtime.started("auto"):
        for name in filter(re.compile(only).search, PAIRS):
            file = table_of(PAIRS[name], datasets.resolve(), out / re.sub(r"\W+", "-", name))
            kept, default = (
                causal_jax.fit(file, targets=["new"], settings={"remove": remove}).summary
                for remove in ("never", "auto")
            )
            removed = [each["name"] for each in default["shortcuts"] if each.get("removed")]
            tests = (each["unseen"]["new"] for each in (kept, default))
            before, after = (100 * np.mean(test["by_class"]) for test in tests)
            rows.append([name, ", ".join(removed), f"{before:.1f}", f"{after - before:+.1f}"])
            gains.append(after - before)
    header = ["Task", "Removed", "Nothing removed", "Change"]
    notes = [f"The mean change is {np.mean(gains):+.1f}, and the worst {min(gains):+.1f}."]
    title = "Balanced accuracy in the new domain (%)"
    print(formats.terminal(ReportTable(title, header, rows, notes)))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
