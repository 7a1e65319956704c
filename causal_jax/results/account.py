"""Gathering an audit, and all else that is measured of a model, into one result."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from causal_jax.data.record import Dataset
from causal_jax.evidence import diagnosis
from causal_jax.evidence.accuracy import by_domain, evaluation
from causal_jax.evidence.audit import Audit, AuditedModel
from causal_jax.evidence.cases import Status
from causal_jax.evidence.diagnosis import Diagnosis
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.naming import names_in
from causal_jax.removal.cross_fitting import on_unseen
from causal_jax.results import cue_pictures, gallery, review, thumbnails
from causal_jax.results.annotation import annotated
from causal_jax.results.findings import listed, verdict_of
from causal_jax.results.kept_segments import with_segments
from causal_jax.results.mistakes import explained
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary
from causal_jax.suspects.protocol import Context
from causal_jax.training.fitted import Fitted
from causal_jax.training.workspace import Workspace


class Tests(NamedTuple):
    """What a classifier of ours is tested on, beside the held-out part of its sources.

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


def with_audit(
    result: Result,
    audit: Audit,
    context: Context,
    splits: Mapping[str, Sequence[Dataset]],
    tested: Sequence[AuditedModel] = (),
    others: Mapping[str, Sequence[Examples]] = {},
) -> Result:
    """`result`, with the verdict, its pictures, its review and the table of examples.

    Args:
        splits: as in `table_of`.
        tested: the saved model on any more examples, if the audit was of its folds.
        others: the answers of other models, by the ending of their columns' names.
    """
    describer, lists = context.setup.describer, listed(audit)
    names = names_in(audit, describer, context.seed) if describer else {}
    summary = result.summary.replace(**msgspec.structs.asdict(verdict_of(audit, context, names)))
    pictures = cue_pictures.of_traits(context, audit.model.examples)
    for key, role in (("shortcuts", "shortcut"), ("open", "open")):
        for at, finding in enumerate(lists[key]):
            pictures |= cue_pictures.of_case(f"{role}.{at}", finding.case, audit.model.examples)

    models = [
        m._replace(examples=annotated(m.examples, audit, context)) for m in (audit.model, *tested)
    ]
    shown = audit.in_state(Status.SHORTCUT, Status.QUESTION, Status.ACCEPTED, Status.REMOVED)
    swapped = ([c.suspect for c in (finding.case, *finding.faces) if c.effect] for finding in shown)
    swappable = [faces[0] for faces in swapped if faces]
    (judged, *answered), swaps = explained(models, swappable, audit.model.draws_for_mistakes)
    result = result.adding(summary, pictures | thumbnails.packed(swaps, "swapped"))
    answers = {"": answered or [judged], "_judged": [judged], **others}
    return dataclasses.replace(result, review=review.cues_of(audit, context)).with_table(
        answers, splits
    )


def of_our_classifier(
    summary: Summary,
    fitted: Fitted,
    audit: Audit,
    context: Context,
    workspace: Workspace,
    tests: Tests,
) -> Result:
    """`summary`, with all that is measured of a classifier that we fitted."""
    rule, sources = audit.model.examples.rule, workspace.sources
    unseen = [sources.validation, *tests.targets, *[tests.split] * (tests.split is not None)]
    tested = [on_unseen(fitted, data, workspace, rule) for data in unseen if data is not None]
    held_out, *targets = (model.examples for model in tested[: 1 + len(tests.targets)])
    left_out = [dataclasses.replace(each, rule=rule) for each in tests.left_out]
    summary = summary.replace(
        sources=by_domain(held_out),
        unseen=by_domain(*left_out, *targets),
        diagnoses=_diagnoses(held_out, left_out, targets),
    )
    result = with_segments(summary, fitted, workspace, tests.targets)
    others = {"_left_out": left_out}
    splits = {
        "training": [sources.train],
        "held out": [sources.validation],
        "target": tests.targets,
    }
    if tests.split is not None:
        test, splits["test"] = tested[-1].examples, [tests.split]
        summary = result.summary.replace(test=evaluation(test, tests.by, "test split"))
        if audit.ignored and not rule.cutoffs:  # The threshold is not that of the earlier model.
            others["_before"] = [Examples.answered_by(fitted.controls["before"][0], test.data)]
            summary = summary.replace(
                test_before=evaluation(others["_before"][0], tests.by, "test split")
            )
        result = result.adding(summary, gallery.mistakes(test))
    return with_audit(result, audit, context, splits, tested, others)


def _diagnoses(
    held_out: Examples, left_out: Sequence[Examples], targets: Sequence[Examples]
) -> list[Diagnosis] | None:
    found = list(diagnosis.of(held_out, "held out", np.ones(len(held_out.data), bool)))
    sites = [(held_out, "held out")] * (len(held_out.data.domain_names) > 1)
    sites += [(each, "by a model that left it out") for each in left_out]
    sites += [(each, "unseen") for each in targets]
    return found + [each for site in sites for each in diagnosis.by_site(*site)] or None
