"""Several models on the same examples, with paired intervals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal import notebook
from causal_jax._internal.wording import class_name, listed
from causal_jax.evidence import diagnosis
from causal_jax.evidence.audit import Audit
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.records import Record, Tabled
from causal_jax.results.repair_record import Line
from causal_jax.results.summary import Summary

FORMAT_VERSION = 1
BALANCED, MISLED, SWAPPED = "Classes weighted equally", ", where it misleads", ", swapped"
CHANGES = 48
"""Of the examples whose answer changed, the most of each kind that are listed."""


class Shared(NamedTuple):
    """Examples that none of the runs trained on. `answers` is `[runs, n]`, and the rest `[n]`.

    Attributes:
        conditions: what makes a group, with the class.
        units: the patient of each, if there are any.
        weights: how many examples each stands for, if they are a sample.
        misled: for each shortcut, where it points to the wrong class.
    """

    names: np.ndarray
    labels: np.ndarray
    conditions: np.ndarray
    units: np.ndarray | None
    misled: Mapping[str, np.ndarray]
    answers: np.ndarray
    weights: np.ndarray | float = 1.0


class Change(Record, frozen=True):
    """An example whose `answers` differ. `row` is its place among the shared ones."""

    row: int
    name: str
    label: str
    answers: list[str]


class Difference(Record, frozen=True):
    """From the first run to a later one: the shortcuts, and the answers that changed."""

    went: list[str]
    came: list[str]
    mended: int
    broken: int


class Comparison(Tabled, frozen=True, kw_only=True):
    """What `compare` returns. `differences` has an entry for each run but the first.

    `changes` has some of the answers that `changed`: where the first run was wrong, and right.
    """

    runs: list[str]
    verdicts: list[str | None]
    on: str
    lines: list[Line]
    differences: list[Difference]
    changes: list[Change]
    changed: list[int] | None = None

    @property
    def header(self) -> list[str]:
        later = (name for run in self.runs[1:] for name in (run, "Change [95%]"))
        return ["Group", "Examples", self.runs[0], *later]

    @property
    def cells(self) -> list[list[str]]:
        return [line.cells for line in self.lines]

    @property
    def sentences(self) -> list[str]:
        found = []
        later = zip(self.runs[1:], self.verdicts[1:], self.differences, strict=True)
        for run, verdict, each in later:
            text = f"{run}: {each.mended:,} answers became right, and {each.broken:,} wrong."
            if verdict and self.verdicts[0]:
                text += f" The verdict was {self.verdicts[0]}, and is {verdict}."
            text += f" No longer found: {listed(each.went)}." if each.went else ""
            found.append(text + (f" Newly found: {listed(each.came)}." if each.came else ""))
        return found

    @property
    def title(self) -> str:
        return f"Accuracy (%) on {self.on}"

    def _repr_html_(self) -> str:
        return notebook.card(self.title, self.header, self.cells, *self.sentences)


def compared(
    runs: Sequence[str], summaries: Sequence[Summary], shared: Shared, on: str
) -> Comparison:
    import pyarrow

    right = shared.answers == shared.labels
    differences = [
        Difference(
            *_went_and_came(summaries[0], later),
            int((own & ~right[0]).sum()),
            int((~own & right[0]).sum()),
        )
        for own, later in zip(right[1:], summaries[1:], strict=True)
    ]
    changed = (shared.answers != shared.answers[0]).any(axis=0)
    rows = [
        row for side in (~right[0], right[0]) for row in np.flatnonzero(changed & side)[:CHANGES]
    ]
    answers = shared.answers.T
    table = {"name": shared.names, "label": shared.labels, "condition": shared.conditions}
    table |= {f"answer:{run}": own for run, own in zip(runs, shared.answers, strict=True)}
    return Comparison(
        runs=list(runs),
        verdicts=[summary.verdict for summary in summaries],
        on=on,
        lines=[_line(name, weights, right, shared) for name, weights in _groups(shared)],
        differences=differences,
        changed=[int((changed & side).sum()) for side in (~right[0], right[0])],
        changes=[
            Change(int(row), str(shared.names[row]), str(shared.labels[row]), answers[row].tolist())
            for row in rows
        ],
    ).holding(pyarrow.table(table))


def _groups(shared: Shared) -> Iterator[tuple[str, np.ndarray]]:
    """Each with its examples' weights."""
    classes, label = np.unique(shared.labels, return_inverse=True)
    weights = shared.weights * np.ones(len(label))
    balanced = weights / np.bincount(label, weights)[label]
    yield "All examples", weights
    yield BALANCED, balanced
    several = len(set(shared.conditions.tolist())) > 1
    for at, condition in sorted({*zip(label.tolist(), shared.conditions.tolist(), strict=True)}):
        name = class_name(classes[at]) + f", {condition}" * several
        yield name, weights * ((label == at) & (shared.conditions == condition))
    for name, rows in shared.misled.items():
        if rows.any():
            yield name + MISLED, rows * balanced


def _line(name: str, weights: np.ndarray, right: np.ndarray, shared: Shared) -> Line:
    rates = [Mean.of(own, weights, shared.units).rate() for own in right]
    gaps = [Mean.of(1.0 * own - right[0], weights, shared.units).difference() for own in right[1:]]
    return Line(name, int((weights > 0).sum()), rates, gaps)


def _went_and_came(first: Summary, later: Summary) -> tuple[list[str], list[str]]:
    """The shortcuts that the later run has shown to be gone, and its new ones."""
    if first.shortcuts is None or later.shortcuts is None:
        return [], []

    def names(summary: Summary, *states: str) -> dict[str, set[str]]:
        return {
            s.name: {s.name, *(s.faces or ())} for state, s in summary.suspects if state in states
        }

    def not_in(own: dict[str, set[str]], summary: Summary) -> list[str]:
        left = set().union(
            *names(summary, "shortcut", "not settled", "question", "accepted").values()
        )
        return [name for name, faces in own.items() if not faces & left]

    answered = {n: f for n, f in names(first, "question").items() if n in names(later, "removed")}
    went = not_in(names(first, "shortcut") | answered, later)
    return went, not_in(names(later, "shortcut"), first)


def gain_in(lines: Sequence[Line]) -> Line | None:
    """A weak line that the second run clearly raises, while the rest stay above where it was."""
    [balanced] = (line for line in lines if line.name == BALANCED)
    groups = [line for line in lines[2:] if not line.name.endswith((MISLED, SWAPPED))]
    worst = min(groups, key=lambda line: line.accuracy[0].value)
    lowest = min(line.accuracy[1].value for line in groups)
    weak = [
        (line, balanced.accuracy[1].value)
        for line in lines
        if line.name.endswith((MISLED, SWAPPED))
    ]
    for line, rest in (*weak[::-1], (worst, lowest), (balanced, 1.0)):
        if line.change[0].low > 0 and rest > line.accuracy[0].value:
            return line
    return None


def swap_lines(audit: Audit) -> Iterator[Line]:
    """For each suspect that a model was trained to ignore, its accuracy on the swapped images."""
    for case in audit.cases:
        if case.effect and case.before and case.before.effect:
            old, new = case.before.effect.swapped, case.effect.swapped
            name, size = case.suspect.name + SWAPPED, case.effect.size
            yield Line(name, size, [old.rate(), new.rate()], [new.minus(old).difference()])


def harm_in(lines: Sequence[Line], old: Audit, new: Audit) -> str | None:
    """Why a repaired model is worse than the original, if it is.

    Where the cue still holds, a model that cheats is the more accurate, so the price of a repair
    can be some accuracy. It is paid only for a clear gain under a swap, or in a weak group.
    """
    gain, [change] = gain_in(lines), next(line.change for line in lines if line.name == BALANCED)
    if gain and gain.name.endswith(SWAPPED):
        return None
    is_doubtful = bool(new.unasked) and _mean_auc(new) < _mean_auc(old) - 0.01
    if change.high < 0 and (gain is None or is_doubtful):
        return f"it was {-100 * change.value:.0f} points less accurate"
    if gain is None and new.unasked and (change.value < 0 or is_doubtful):
        return "it was no better in any group, and a little worse in all"
    return None


def _mean_auc(audit: Audit) -> float:
    examples = audit.model.examples
    found = diagnosis.of(examples, "", examples.weights > 0)
    return float(np.mean([each.auc.value for each in found if each.auc] or 0))
