"""Tables and words for a clinic: the usual figures, many labels, and a new site."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from causal_jax._internal.wording import listed
from causal_jax.evidence.accuracy import Evaluation
from causal_jax.evidence.diagnosis import Diagnosis
from causal_jax.report.tables import ReportTable
from causal_jax.results.clinical import SiteCheck
from causal_jax.results.summary import Summary

_FIGURES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
    "average_precision": "Average precision",
    "calibration_error": "Calibration error",
}
_VERDICTS = {
    "alike": "Alike: nothing sets these examples apart from the training data. Only labels can "
    "show that the model is right on them.",
    "unsure": "Unsure: label a random sample of these examples, and run evaluate before you rely "
    "on the model here.",
    "unlike": "Unlike the training data: don't use the model here. Label examples from this site, "
    "and fit again with them.",
}


def tables(summary: Summary) -> list[ReportTable]:
    """On the test, and at each site of a fit."""
    found = [diagnosis_table(summary.test.diagnoses, summary.test.on)] if summary.test else []
    return [t for t in (*found, diagnosis_table(summary.diagnoses, "each site")) if t.rows]


def to_quote(summary: Summary) -> list[ReportTable]:
    """Of the versions of each site's figures, the one that says most of a site that is new."""
    every, test = summary.diagnoses or [], summary.test
    unseen = [d for d in every if d.where.endswith(("unseen", "left it out"))]
    if unseen:
        rows = [d.replace(where=d.where.rpartition(", ")[0]) for d in unseen]
        on, why = "each site", "they are from a model that never saw that site"
    elif test and test.diagnoses:
        rows, on, why = test.diagnoses, test.on, "no choice was made on these examples"
    else:
        rows = every
        on = "held-out examples"
        why = "there is no test, so they are a little optimistic"
    table = dataclasses.replace(diagnosis_table(rows, on), notes=[f"Quote these figures: {why}."])
    return [table] if rows and len(summary.classes) == 2 else []


def diagnosis_table(found: Sequence[Diagnosis] | None, on: str) -> ReportTable:
    several = len({d.label for d in found or ()}) > 1
    rows = [
        [
            f"{d.label}, {d.where}" if several else d.where,
            *_cells(d),
            f"{d.positives:,} of {d.examples:,}",
        ]
        for d in found or ()
    ]
    note = (
        "Each class is set against the rest, and brackets hold 95% intervals. A large calibration "
        "error often means that the probabilities assume other class shares, which adapt mends."
    )
    of = f" for {found[0].label}" if found and not several else ""
    return ReportTable(
        f"Diagnostic figures{of} (%): {on}",
        ["Where", *_FIGURES.values(), "Positives"],
        rows,
        [note],
    )


def of_each_label(found: Mapping[str, Evaluation]) -> ReportTable:
    rows = [d.replace(label=label) for label, each in found.items() for d in each.diagnoses or ()]
    return diagnosis_table(rows, listed(dict.fromkeys(each.on for each in found.values())))


def labels_table(summary: Summary) -> ReportTable:
    labels = summary.labels or []
    rows = [
        [each.name, each.verdict or "–", ", ".join(each.shortcuts), *_cells(each.diagnosis)[:4]]
        for each in labels
    ]
    notes = [f"The figures are on {listed(dict.fromkeys(each.on for each in labels))}."]
    notes += [f"Note: {concern}." for concern in summary.concerns]
    header = ["Label", "Verdict", "Shortcuts", *list(_FIGURES.values())[:4]]
    return ReportTable("Each label (%, with 95% intervals)", header, rows, notes)


def of_threshold(summary: Summary) -> Iterator[str]:
    if threshold := summary.threshold:
        yield (
            f"The model answers “{threshold.label}” from a probability of {threshold.value:.3g}. "
            f"That was chosen for a sensitivity of {threshold.sensitivity:.0%} on "
            f"{threshold.positives:,} positive examples that it did not train on. At another site "
            "the sensitivity can be lower."
        )


def of_site(check: SiteCheck) -> Iterator[str]:
    yield _VERDICTS[check.verdict]
    yield (
        f"{check.unfamiliar.value:.0%} of the {check.examples:,} examples are unfamiliar (95% "
        f"interval: {100 * check.unfamiliar.low:.0f} to {100 * check.unfamiliar.high:.0f}), "
        "against 5% of held-out ones."
    )
    moves = sorted(check.shifted.items(), key=lambda pair: -abs(pair[1]))
    shifts = ", ".join(f"{name} ({move:+.1f})" for name, move in moves)
    yield f"Shifted, in standard deviations: {shifts}." if moves else "No suspect has shifted."
    shares = listed(f"{name} {share}" for name, share in check.shares.items())
    doubts = f" Don't trust them: {listed(check.doubts)}." if check.doubts else ""
    yield f"The estimated class shares (%) are {shares}.{doubts}"


def of_adaptation(summary: Summary) -> Iterator[str]:
    if (done := summary.adaptation) is None:
        return
    if not done.changed:
        fix = "Give a --prevalence, or label more examples from the site."
        yield f"The model was not adapted from {done.using}, as {done.why}. {fix}"
    else:
        answers = "are new, as they were clearly better" if done.new_answers else "are as before"
        yield (
            f"The probabilities were adapted from {done.using}. The answers at the model's own "
            f"threshold {answers}."
        )
    if done.loss:
        yield (
            f"On labelled examples that the adaptation did not see, the cross-entropy was "
            f"{done.loss[0]:.3f} without it and {done.loss[1]:.3f} with it. Lower is better."
        )
    if done.site:
        yield from list(of_site(done.site))[bool(done.loss) : 3 if done.loss else None]


def _cells(found: Diagnosis | None) -> list[str]:
    return [str((found and found[name]) or "–") for name in _FIGURES]
