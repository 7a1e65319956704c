"""A sweep's rows as tables of mean ± standard error."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

import numpy as np
from scipy.special import stdtrit

from causal_jax._internal.wording import count, listed
from causal_jax.benchmark.results import Results, split_of
from causal_jax.data import gate
from causal_jax.data.splits import Split
from causal_jax.report.published import PUBLISHED

RULES = {
    "source": "source validation",
    "leave-one-source-out": "leave one source out",
    "oracle": "ORACLE",
    "oracle-checkpoint": "ORACLE, with checkpoints",
}
Cell = tuple[Split, str]


@dataclasses.dataclass(frozen=True)
class ReportTable:
    """Text to lay out. The first column names the rows.

    `best` has the (row, column) of each cell to set in bold, and `label` names it in LaTeX.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    best: Set[tuple[int, int]] = frozenset()
    label: str = ""


@dataclasses.dataclass(frozen=True)
class ScoreColumn:
    """A statistic of some (split, test domain) cells, taken for each seed."""

    name: str
    cells: Sequence[Cell]
    combine: Callable[[list[float]], Any] = np.mean


class Accuracies:
    """The accuracies, or another `score` of the rows, under one selection rule, in percent."""

    def __init__(self, results: Results, rule: str, score: str = "accuracy") -> None:
        self.seeds = results.about["seeds"]
        rows = [row for row in results.rows if row["selection"] == rule]
        self.values = {
            (r["method"], (split_of(r), r["target"]), r["seed"]): 100 * r[score]
            for r in rows
            if score in r
        }
        controls = dict.fromkeys((row.get("control_of"), row["method"]) for row in rows)
        self.methods = [
            name
            for method in results.about["methods"]
            for name in (method, *(control for owner, control in controls if owner == method))
        ]
        # Gains are measured from plain ERM, or else from the first form of it that was run.
        forms = [name for name in self.methods if name.startswith("erm-")]
        self.baseline = forms[0] if forms and "erm" not in self.methods else "erm"

    def by_seed(self, method: str, column: ScoreColumn) -> dict[int, float]:
        """The column's value for each seed that has all its cells."""
        found = {
            s: [self.values.get((method, c, s)) for c in column.cells] for s in range(self.seeds)
        }
        return {s: float(column.combine(v)) for s, v in found.items() if None not in v}  # type: ignore[arg-type]

    def text(self, method: str, column: ScoreColumn) -> str:
        values = list(self.by_seed(method, column).values())
        return summarised(values) + ("*" if 0 < len(values) < self.seeds else "")

    def table(
        self, title: str, columns: Sequence[ScoreColumn], notes: list[str], label: str
    ) -> ReportTable:
        """A row for each method. The best in a column is that of the highest mean, as printed."""
        rows = [[name, *(self.text(name, column) for column in columns)] for name in self.methods]
        means = {
            (row, at): round(float(np.mean(list(values.values()))), 1)
            for at, column in enumerate(columns, 1)
            for row, name in enumerate(self.methods)
            if (values := self.by_seed(name, column))
        }
        highest = dict(sorted((at, mean) for (_, at), mean in means.items()))
        best = {cell for cell, mean in means.items() if mean == highest[cell[1]] and rows[1:]}
        header = ["Method", *(column.name for column in columns)]
        return ReportTable(title, header, rows, notes, best, re.sub(r"[^A-Za-z0-9]+", "-", label))

    def gain(self, method: str, column: ScoreColumn) -> str:
        """The difference from the baseline, paired by seed, with its 95% t interval."""
        ours, erm = self.by_seed(method, column), self.by_seed(self.baseline, column)
        gaps = [ours[seed] - erm[seed] for seed in ours if seed in erm]
        if method == self.baseline or not gaps:
            return ""
        mean = np.mean(gaps)
        if len(gaps) == 1:
            return f"{mean:+.1f}"
        reach = stdtrit(len(gaps) - 1, 0.975) * standard_error(gaps)
        return f"{mean:+.1f} [{mean - reach:+.1f}, {mean + reach:+.1f}]"


def standard_error(values: Sequence[float]) -> float:
    """Of the mean."""
    return float(np.std(values, ddof=1) / np.sqrt(len(values)))


def summarised(values: Sequence[float]) -> str:
    """The mean, and its standard error if there is one.

    >>> summarised([1, 3]), summarised([1]), summarised([])
    ('2.0 ± 1.0', '1.0', 'missing')
    """
    if not values:
        return "missing"
    return f"{np.mean(values):.1f}" + (f" ± {standard_error(values):.1f}" if values[1:] else "")


def tables_of(results: Results) -> list[ReportTable]:
    """For each selection rule, the main table, and one by target if splits have several."""
    return [
        table
        for rule in RULES
        if rule in results.about["fixed"]["selections"]
        for table in _tables(results, rule)
    ]


def overall(splits: Sequence[Split]) -> ScoreColumn:
    """The mean over every target of every split."""
    return ScoreColumn("Avg", [(split, target) for split in splits for target in split.targets])


def _tables(results: Results, rule: str) -> Iterator[ReportTable]:
    fixed, splits, found = results.about["fixed"], results.splits, Accuracies(results, rule)
    protocol, short, average = _protocol(splits), _initials(splits), overall(splits)

    def named(sources: Sequence[str], targets: Sequence[str]) -> str:
        return "→".join("+".join(short[name] for name in side) for side in (sources, targets))

    if len(splits) == 1:
        [split] = splits
        seen = [
            ScoreColumn(f"{s} (source)", [(split, s)])
            for s in split.sources
            if fixed["test_sources"]
        ]
        columns = [
            *seen,
            *(ScoreColumn(target, [(split, target)]) for target in split.targets),
            average,
        ]
        columns += [ScoreColumn("Min", average.cells, min)] * (len(split.targets) > 1)
    else:
        names = [s.targets[0] if protocol == "leave-one-out" else named(*s) for s in splits]
        columns = [
            *(ScoreColumn(n, overall([s]).cells) for n, s in zip(names, splits, strict=True)),
            average,
        ]

    title = f"{fixed['dataset']}, {protocol.replace('2to2', '2→2').replace('given', 'given split')}"
    chosen, label = selection_of(results, rule), f"{fixed['dataset']} {protocol} {rule}"
    main = found.table(f"{title}: accuracy (%). {chosen}", columns, [], label)
    header, rows = main.header, main.rows
    if found.baseline in found.methods and len(found.methods) > 1:
        baseline = "ERM" if found.baseline == "erm" else found.baseline
        header.append(f"Avg − {baseline}" + (" [95%]" if found.seeds > 1 else ""))
        rows = [[*row, found.gain(row[0], average)] for row in rows]
    if paper := PUBLISHED.get((fixed["dataset"], protocol)):
        header.append(paper.label)
        rows = [[*row, str(paper.accuracy.get(row[0], ""))] for row in rows]
    notes = [setup_note(results), *_holes(results), *_leaks(results.about)]
    notes += [f"Note: {concern}." for concern in results.about["concerns"]]
    notes += [
        f"Note: {r['method']}, seed {r['seed']}: {r['concern']}."
        for r in results.rows
        if "concern" in r
    ]
    key = [f"{initial} = {name}" for name, initial in short.items() if initial != name]
    if key and len(splits) > 1 and protocol != "leave-one-out":
        notes.insert(1, ", ".join(key) + ".")
    yield dataclasses.replace(main, header=header, rows=rows, notes=notes)

    if "by" in fixed or protocol == "test split":
        worst = Accuracies(results, rule, "worst_group")
        note = "A group is a class" + (
            f" under one value of {fixed['by']}." if "by" in fixed else "."
        )
        yield worst.table(
            f"{title}: worst-group accuracy (%). {chosen}", columns, [note], f"{label} worst"
        )

    if len(splits) > 1 and len(average.cells) > len(splits):
        columns = [
            ScoreColumn(named(s.sources, [target]), [(s, target)]) for s, target in average.cells
        ]
        title = f"{title}: accuracy (%) on each target. {chosen}"
        yield found.table(title, columns, [], f"{label} targets")


def selection_of(results: Results, rule: str) -> str:
    """Names a rule. An oracle is said to have chosen only what it had a choice of."""
    if not rule.startswith("oracle"):
        return f"Selection: {RULES[rule]}"
    rows = [row for row in results.rows if row["selection"] == rule and "control_of" not in row]
    stepped = dict.fromkeys(row["method"] for row in rows if "step" in row)
    chosen = ["settings"] * (results.about["fixed"]["trials"] > 1)
    if stepped:
        everyone = len(stepped) == len({row["method"] for row in rows})
        chosen.append("checkpoints" if everyone else f"the checkpoints of {listed(stepped)}")
    if not chosen:
        return (
            "Selection: ORACLE, with nothing to choose (one setting and its last weights, on four "
            "fifths of the target)"
        )
    return (
        f"Selection: ORACLE ({' and '.join(chosen)} chosen on a fifth of the target, which is not "
        "reported)"
    )


def _protocol(splits: Sequence[Split]) -> str:
    if splits[0].sources == splits[0].targets:
        return "test split"
    shapes = {(len(split.sources), len(split.targets)) for split in splits}
    if shapes == {(2, 2)} and len(splits) == 6:
        return "2to2"
    return "leave-one-out" if len(splits) > 1 and shapes == {(len(splits) - 1, 1)} else "given"


def _initials(splits: Sequence[Split]) -> dict[str, str]:
    names = sorted({name for split in splits for side in split for name in side})
    initials = {name: name[:1].upper() for name in names}
    return initials if len(set(initials.values())) == len(names) else {n: n for n in names}


def setup_note(results: Results) -> str:
    """The seeds, data, encoder and budget behind a table."""
    about, fixed = results.about, results.about["fixed"]
    pretrained = f"{fixed['backbone']}, {'frozen' if fixed['weights'] else 'fine-tuned'}"
    others = {"features": "given features", "none": "an encoder trained from scratch"}
    encoder = others.get(fixed["backbone"], pretrained)
    spread = (
        f"Mean ± standard error over {about['seeds']} seeds" if about["seeds"] > 1 else "One seed"
    )
    tried = f"{fixed['trials']} settings" if fixed["trials"] > 1 else "its default settings"
    return (
        f"{spread}; {about['examples']:,} examples; {encoder}; preset {fixed['preset']}; "
        f"each method tried {tried}"
        + (f", and ignored {listed(fixed['ignore'])}." if "ignore" in fixed else ".")
        + f" Training of {_steps(about)}."
    )


def _steps(about: dict[str, Any]) -> str:
    """The steps that each method took for one setting. A sweep of an earlier format lacks them."""
    alike: dict[str, list[str]] = {}
    for name in about["methods"]:
        if (stages := about.get("steps", {}).get(name)) is None:
            taken = f"a budget of {count(about['fixed']['setup']['steps'], 'step')}, if used"
        elif list(stages) == ["model"]:
            taken = count(stages["model"], "step")
        else:
            each = [f"{count(n, 'step')} ({stage})" for stage, n in stages.items()]
            taken = " + ".join(each) or "solved, with no steps"
        alike.setdefault(taken, []).append(name)
    return "; ".join(f"{listed(names)}: {taken}" for taken, names in alike.items())


def _leaks(about: dict[str, Any]) -> Iterator[str]:
    """What the gate left out, or what an official protocol keeps in."""
    if about.get("left_out"):
        yield f"{gate.told(about['left_out'])}."
    if (official := about.get("official")) is not None:
        copies = count(official["copies"], "example")
        kept = gate.told(official["scored"], "scored all the same") if official["scored"] else ""
        yield (
            f"The official protocol is kept. In this data, {copies} repeat another, exactly or "
            f"as a copy; {kept or 'no model is tested on an example that it had seen'}."
        )


def _holes(results: Results) -> Iterator[str]:
    """Names every run that a table lacks."""
    lacking: dict[tuple[str, str], dict[Split, list[int]]] = {}
    for (method, split, seed), reason in results.missing().items():
        lacking.setdefault((method, reason), {}).setdefault(split, []).append(seed)
    if lacking:
        yield "A * marks a figure from fewer seeds than the rest."
    for (method, reason), seeds in lacking.items():
        runs = "; ".join(
            f"{'+'.join(s.sources)} seed {', '.join(map(str, n))}" for s, n in seeds.items()
        )
        yield f"Missing: {method} on {runs} ({reason})."
    for (method, split, seed), trial in results.diverged():
        run = f"{method} on {'+'.join(split.sources)}, seed {seed}, trial {trial}"
        yield f"Diverged, and left out of the search: {run}."
