"""Everything that is measured of a classifier that we fitted, gathered into one result."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_jax._internal import blas, overlap
from causal_jax.data.record import Dataset
from causal_jax.evidence import diagnosis, gallery
from causal_jax.evidence.accuracy import by_domain, evaluation
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.clinical import Diagnosis
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.finding_records import with_suspects
from causal_jax.evidence.findings import Findings
from causal_jax.evidence.kept_segments import with_segments
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import Summary
from causal_jax.evidence.verdict import tested_power, with_verdict
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace


class Tests(NamedTuple):
    """What it is tested on, beside the held-out part of its sources.

    Attributes:
        targets: each domain that it never saw.
        left_out: each source, already answered by a model that was fitted without it.
        split: the sources' own test split.
        by: the column that divides that into groups.
    """

    targets: Sequence[Dataset] = ()
    left_out: Sequence[Examples] = ()
    split: Dataset | None = None
    by: str | None = None


def account(
    summary: Summary, fitted: Fitted, findings: Findings, workspace: Workspace, tests: Tests
) -> Result:
    """`summary`, with all that is measured of a classifier that we fitted, and its table."""
    rule, annotator = findings.evidence.rule, Annotator(findings)
    left_out = [dataclasses.replace(each, rule=rule) for each in tests.left_out]

    def calibrated(data: Dataset) -> Examples:
        return annotator.annotated(Examples.answered_by(fitted, data, rule))

    held_out = calibrated(workspace.sources.validation)
    targets = list(map(calibrated, tests.targets))
    answers = {
        "": [held_out, *targets],
        "_left_out": left_out,
        "_judged": [annotator.judged],
    }
    summary = summary.replace(
        sources=by_domain(held_out),
        unseen=by_domain(*left_out, *targets),
        diagnoses=_diagnoses(held_out, left_out, targets),
    )
    result = _with_both(summary, fitted, findings, workspace, tests.targets)
    splits = {"training": [workspace.sources.train], "held out": [workspace.sources.validation]}
    if tests.split is not None:
        test, splits["test"] = calibrated(tests.split), [tests.split]
        summary = result.summary.replace(test=evaluation(test, tests.by, "test split"))
        answers[""] = [*answers[""], test]
        if findings.ignored and not rule.cutoffs:  # The threshold is not that of the earlier model.
            answers["_before"] = [
                before := Examples.answered_by(fitted.controls["before"][0], test.data)
            ]
            summary = summary.replace(test_before=evaluation(before, tests.by, "test split"))
        result = result.adding(summary, gallery.mistakes(test))
    return result.with_table(answers, {**splits, "target": tests.targets})


def _with_both(
    summary: Summary,
    fitted: Fitted,
    findings: Findings,
    workspace: Workspace,
    targets: Sequence[Dataset],
) -> Result:
    """The segments and the findings, whose parts don't need each other, and so share the cores."""
    weakest, found, kept = overlap.together(
        lambda: tested_power(findings, summary.seed),
        lambda: with_suspects(Result(summary), findings),
        lambda: with_segments(summary, fitted, workspace, targets),
        at_once=blas.is_held(),
    )
    summary = found.summary.replace(segments=kept.summary.segments)
    return kept.adding(with_verdict(summary, findings, weakest), found.gallery)


def _diagnoses(
    held_out: Examples, left_out: Sequence[Examples], targets: Sequence[Examples]
) -> list[Diagnosis] | None:
    found = list(diagnosis.of(held_out, "held out", np.ones(len(held_out.data), bool)))
    sites = [(held_out, "held out")] * (len(held_out.data.domain_names) > 1)
    sites += [(each, "by a model that left it out") for each in left_out]
    sites += [(each, "unseen") for each in targets]
    return found + [each for site in sites for each in diagnosis.by_site(*site)] or None
