"""How often the verdict of a default `fit` is wrong, on simulated features whose truth is known.

    python experiments/checks/verdicts.py

Every simulation has its own size, classes, sites, patients, subtypes and idle columns. It is
turned at random, so that no feature is a cue by itself. The figures are in docs/results.md.
"""

import collections
import dataclasses
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import causal_jax
from causal_jax import Classifier, Dataset
from causal_jax.cli import runtime
from causal_jax.report import formats
from causal_jax.report.tables import Table

VERDICTS = ("shortcut", "unclear", "clear")
AMPLE, COSTLY, FAIR_SIZE = 3000, 0.15, 4000


class Cue(NamedTuple):
    """It `agrees` with the class that often, and its states lie `gap` deviations apart."""

    agrees: float
    gap: float
    is_a_column: bool


class World:
    """A task, from which any number of examples can be drawn."""

    def __init__(self, seed: int, cues: Sequence[Cue] = (), classes: int | None = None) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.cues, self.classes = cues, classes or int(rng.choice([2, 2, 3, 4]))
        self.size, self.width = rng.choice([400, 1500, 4000, 6000]), rng.choice([24, 64])
        self.signal, self.each = rng.uniform(1.4, 3), rng.choice([1, 1, 3])
        self.shares = rng.dirichlet(np.full(self.classes, 6.0), rng.choice([1, 1, 2, 3]))
        self.subtype, self.idle, self.shift = rng.choice([0, 3], 3)
        if self.shift:  # A site that shows, and has its own class shares, would be a shortcut.
            self.shares[1:] = self.shares[0]
        self.turn = np.linalg.qr(rng.normal(size=(self.width, self.width)))[0]

    def draw(self, *, fair: bool = False) -> tuple[Dataset, np.ndarray]:
        """Examples, and `[cues, n]`, where each cue agrees. In `fair` ones it does by chance."""
        rng, classes, size = self.rng, self.classes, FAIR_SIZE if fair else self.size
        patient = np.arange(size) // self.each
        site = rng.integers(len(self.shares), size=size)[patient]
        y = (rng.random(size)[patient, None] > self.shares.cumsum(axis=1)[site]).sum(axis=1)
        z = 0.9 * rng.normal(size=(size, self.width))
        z += np.sqrt(1 - 0.9**2) * rng.normal(size=(size, self.width))[patient]
        z[:, :classes] += self.signal * np.eye(classes)[y]
        z[:, 4] += self.subtype * (y == 0) * rng.choice([-1, 1], size)[patient]
        z[:, 5] += self.idle * rng.choice([-1, 1], size)[patient]
        z[:, 6] += self.shift * site
        columns = {"age": rng.integers(20, 90, size)[patient], "ward": rng.integers(5, size=size)}
        agreeing = []
        for at, cue in enumerate(self.cues):
            agrees = rng.random(size)[patient] < (1 / classes if fair else cue.agrees)
            state = np.where(agrees, y, (y + rng.integers(1, classes, size)[patient]) % classes)
            z[:, 8 + 4 * at :][:, :classes] += cue.gap / np.sqrt(2) * np.eye(classes)[state]
            columns |= {f"cue{at}": state} if cue.is_a_column else {}
            agreeing.append(agrees)
        data = Dataset.from_arrays(z @ self.turn, y, site)
        columns = {name: cells.astype(str) for name, cells in columns.items()}
        return dataclasses.replace(data, columns=columns, groups=patient), np.array(agreeing)

    def accuracies(self, model: Classifier) -> tuple[float, float]:
        """On fair examples: where every cue agrees, and where every one misleads."""
        data, agrees = self.draw(fair=True)
        right = model.probabilities(data).argmax(axis=1) == data.labels
        return right[agrees.all(axis=0)].mean(), right[~agrees.any(axis=0)].mean()


def _fit(data: Dataset, ignore: Sequence[str] = ()) -> Classifier:
    return causal_jax.fit(data, ignore=ignore, trials=1)


def clean(runs: int) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for seed in range(runs):
        verdict = _fit((world := World(seed)).draw()[0]).summary["verdict"]
        found["No shortcut"].append(verdict)
        found[f"  of those, with over {AMPLE:,} examples"] += [verdict] * int(world.size > AMPLE)
    return found


def costly(runs: int) -> dict[str, list[str]]:
    """Worlds are drawn until the saved model has lost that much in `runs` of them."""
    found: dict[str, list[str]] = collections.defaultdict(list)
    seed, whole = 1000, "A cost of 15 points or more"
    while len(found[whole]) < runs:
        rng = np.random.default_rng([seed := seed + 1, 0])
        cue = Cue(rng.uniform(0.75, 0.97), rng.uniform(2, 7), rng.random() < 0.3)
        model = _fit((world := World(seed, [cue])).draw()[0])
        if -np.diff(world.accuracies(model)) >= COSTLY:
            kind = (
                "in a column"
                if cue.is_a_column
                else f"unnamed, {'faint' if cue.gap < 3 else 'plain'}"
            )
            for row in (whole, f"  of those, {kind}"):
                found[row].append(model.summary["verdict"])
    return found


def two_at_once(runs: int) -> Table:
    """The best possible is the same fit on data in which the cues leave no trace."""
    rows = []
    for label, named in (("Both in columns", True), ("Both unnamed", False)):
        both, scores = 0, []
        for seed in range(2000, 2000 + runs):
            world, bare = (World(seed, [Cue(0.9, gap, named)] * 2, 2) for gap in (5.0, 0.0))
            world.size = bare.size = 4000
            plain = _fit(data := world.draw()[0])
            names = [found["name"] for found in plain.summary["shortcuts"]]
            both += len(names) == 2
            models = (world, plain), (world, _fit(data, names)), (bare, _fit(bare.draw()[0]))
            scores.append([min(place.accuracies(model)) for place, model in models])
        rows.append([label, f"{both} of {runs}", *(f"{100 * s:.1f}" for s in np.mean(scores, 0))])
    header = ["", "Two findings", "Before", "After the advice", "Best possible"]
    return Table(
        "Two shortcuts: accuracy (%) where both agree or both mislead, whichever is less",
        header,
        rows,
        [],
    )


def main(runs: int = 100) -> None:
    with warnings.catch_warnings(action="ignore"):
        found = clean(runs) | costly(runs)
        rows = [[name, *(str(said.count(v)) for v in VERDICTS)] for name, said in found.items()]
        print(formats.terminal(Table("Verdicts", ["The truth", *VERDICTS], rows, [])))
        print(formats.terminal(two_at_once(max(runs // 10, 1))))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
