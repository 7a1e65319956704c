"""Results with no picture and no name of a file, for a page that may leave a hospital."""

import dataclasses

from causal_jax._internal.wording import count
from causal_jax.classifier.privacy import shareable, unfiled
from causal_jax.evidence.comparison import Comparison
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary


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
    summary = summary.replace(repair=repair, model=whole.model and ["--model", "MODEL"])
    ignored = [word for s in summary.shortcuts or () if s.asked for word in ("--ignore", s.name)]
    return dataclasses.replace(
        result, summary=summary.replace(command=["DATA", *ignored * (not repair)]), gallery={}
    )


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
