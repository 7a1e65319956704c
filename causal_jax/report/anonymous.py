"""Results with no picture and no name of a file, for a page that may leave a hospital."""

import dataclasses

from causal_jax._internal.wording import count
from causal_jax.classifier.privacy import shareable, unfiled, without_folders
from causal_jax.results.comparison import Comparison
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary


def of_run(result: Result) -> Result:
    """What a model's file may hold, and the groups of the test."""
    whole = result.summary
    summary = Summary.from_json(shareable(whole.to_json()))
    for name in ("test", "test_before"):
        if test := whole[name]:
            summary = summary.replace(**{name: test.replace(mistakes=[], concerns=[])})
    if whole.concerns:
        hidden = (
            f"the full report has {count(len(whole.concerns), 'concern')}, which may name files"
        )
        summary = summary.replace(
            concerns=[hidden + "; those can make these figures too high" * bool(whole.leaks)]
        )
    if repair := whole.repair:
        repair = repair.replace(
            removed=list(map(unfiled, repair.removed)),
            lines=[line.replace(name=unfiled(line.name)) for line in repair.lines],
            gain=repair.gain and repair.gain.replace(name=unfiled(repair.gain.name)),
        )
    if whole.judged == "answers":
        summary = summary.replace(method="the model")
    command = ["DATA", *_unfiled(whole.command[1:] if whole.command else _ignoring(summary))]
    summary = summary.replace(
        repair=repair,
        model=whole.model and _unfiled(whole.model),
        audited=whole.audited and _unfiled(whole.audited),
        command=command,
    )
    return dataclasses.replace(result, summary=summary, gallery={}, review=None)


def _ignoring(summary: Summary) -> list[str]:
    asked = () if summary.repair else summary.shortcuts or ()
    words = [word for s in asked if s.asked for word in ("--ignore", s.name)]
    return words + [word for s in summary.accepted or () for word in ("--accept", s.name)]


def _unfiled(words: list[str]) -> list[str]:
    """The words of some flags, with a placeholder for each file or folder."""

    def shown(flag: str, value: str) -> str:
        if flag in ("--ignore", "--accept"):
            label, sign, name = value.rpartition("=")
            return label + sign + unfiled(name)
        is_local = flag in ("--backbone", "--describer") and without_folders(value) != value
        is_file = (flag == "--classes" and value.endswith(".txt")) or (
            flag == "--method" and ":" in value
        )
        return (
            flag[2:].upper()
            if flag in ("--model", "--splits", "--review", "--predictions") or is_local or is_file
            else value
        )

    return list(map(shown, ["", *words], words))


def of_comparison(found: Comparison) -> Comparison:
    return found.replace(
        runs=[f"run {number}" for number, _ in enumerate(found.runs, 1)],
        lines=[line.replace(name=unfiled(line.name)) for line in found.lines],
        differences=[
            each.replace(went=list(map(unfiled, each.went)), came=list(map(unfiled, each.came)))
            for each in found.differences
        ],
        changes=[],
    )
