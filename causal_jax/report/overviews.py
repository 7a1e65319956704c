"""The small tables that the commands print."""

from typing import Any

from causal_jax import pns
from causal_jax.data import gate
from causal_jax.evidence.accuracy import Evaluation
from causal_jax.report.clinical import diagnosis_table
from causal_jax.report.tables import ReportTable
from causal_jax.results.comparison import Comparison
from causal_jax.results.summary import Summary, mean_accuracy


def counts_table(found: dict[str, Any]) -> ReportTable:
    """What `inspect` found."""
    notes = [f"Unreadable: {file}: {why}" for file, why in found["unreadable"].items()]
    if found["splits"]:
        notes.append("Splits: " + ", ".join(f"{n} {size:,}" for n, size in found["splits"].items()))
    notes += [f"Note: {concern}" for concern in found["concerns"]]
    notes += [f"Read: {how}" for how in found["reading"]]
    title = f"{found['name']}: {found['examples']:,} examples, as {found['kind']}"
    header, rows, link = _label_counts(found["labels"]) if "labels" in found else _counts(found)
    return ReportTable(title, header, rows, [*notes, link])


def _counts(found: dict[str, Any]) -> tuple[list[str], list[list[str]], str]:
    counts, link = found["counts"], found["domain_predicts_class"]
    columns = [[*by_class.values(), sum(by_class.values())] for by_class in counts.values()]
    names = [*next(iter(counts.values())), "All"]
    rows = [[name, *map(str, (*row, sum(row)))] for name, *row in zip(names, *columns, strict=True)]
    said = (
        f"The domain alone gives the class {link['balanced_accuracy']:.0%} of the time, with "
        f"the classes weighted equally; guessing gives {link['guessing']:.0%}."
    )
    alone = "There is one domain, so the domain says nothing of the class."
    return ["Class", *counts, "All"], rows, said if len(counts) > 1 else alone


def _label_counts(labels: dict[str, Any]) -> tuple[list[str], list[list[str]], str]:
    domains = sorted({domain for own in labels.values() for domain in own["counts"]})

    def cell(sides: dict[str, int]) -> str:
        return f"{sides.get('positive', 0)} of {sum(sides.values())}"

    rows = [[n, *(cell(own["counts"].get(d, {})) for d in domains)] for n, own in labels.items()]
    return ["Label", *domains], rows, "A cell gives the positives, of the examples that are known."


def segments_table(summary: Summary) -> ReportTable:
    """Accuracy on the unseen domains before and after selection, and of the other controls."""
    assert summary.segments
    unseen, k = summary.unseen, len(summary.segments.kept)
    labels = {
        "all": "before: all segments",
        None: f"after: PNS top {k}",
        "random": f"control: random {k}",
        "bottom": f"control: bottom {k}",
    }
    columns = [*({name: domain} for name, domain in unseen.items()), unseen]
    rows = [
        [label, *(f"{100 * mean_accuracy(c, control):.1f}" for c in columns)]
        for control, label in labels.items()
    ]
    return ReportTable("Accuracy (%) on unseen domains", ["", *unseen, "Avg"], rows, [])


def scores_table(scores: pns.Scores) -> ReportTable:
    """The segments, best first."""
    found = pns.intervals(scores)
    columns = (
        found.score,
        found.low,
        found.high,
        scores.sf.max(0),
        scores.nc.max(0),
        scores.pns.min(0),
    )
    order = pns.top_k(scores, len(scores.segments))
    rows = [[scores.segments[k], *(f"{column[k]:.3f}" for column in columns)] for k in order]
    header = ["Segment", "Score", "95% from", "to", "SF", "NC", "PNS"]
    note = "SF, NC and PNS are the worst domain's. SF and NC are failure rates: lower is better."
    return ReportTable("Segments, best first", header, rows, [note])


def evaluation_tables(found: Evaluation) -> list[ReportTable]:
    """The accuracies, the confusion matrix and the worst mistakes."""

    def row(name: str, examples: int, *shares: float) -> list[str]:
        return [name, f"{examples:,}", *(f"{100 * share:.1f}" for share in shares)]

    whole = {"accuracy": "All examples", "balanced_accuracy": "Classes weighted equally"}
    rows = [row(name, found.examples, found[k], *found.intervals[k]) for k, name in whole.items()]
    rows += [row(g.name, g.examples, g.accuracy, g.low, g.high) for g in found.groups]
    notes = [f"The worst group is {found.worst_group.name}, at {found.worst_group.accuracy:.1%}."]
    notes += [f"{gate.told(found.left_out)}."] if found.left_out else []
    notes += [f"Note: {concern}" for concern in found.concerns]
    header = ["Group", "Examples", "Accuracy", "95% from", "to"]
    confusion = [[n, *map(str, r)] for n, r in zip(found.classes, found.confusion, strict=True)]
    mistakes = [[m.path, m.label, m.predicted, f"{m.confidence:.3f}"] for m in found.mistakes[:5]]
    tables = [
        ReportTable(f"Accuracy (%): {found.on}", header, rows, notes),
        diagnosis_table(found.diagnoses if len(found.classes) == 2 else None, found.on),
        ReportTable("Confusion matrix", ["True class, called:", *found.classes], confusion, []),
        ReportTable(
            "The surest mistakes", ["Example", "Class", "Called", "Confidence"], mistakes, []
        ),
    ]
    return [table for table in tables if table.rows and len(table.header) <= 21]


def comparison_table(found: Comparison) -> ReportTable:
    return ReportTable(found.title, found.header, found.cells, found.sentences)
