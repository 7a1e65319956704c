"""The small tables that the commands print."""

from typing import Any

from causal_jax import pns
from causal_jax.audit.summary import Summary, mean_accuracy
from causal_jax.report.tables import Table


def counts_table(found: dict[str, Any]) -> Table:
    """What `inspect` found."""
    counts = found["counts"]
    columns = [[*by_class.values(), sum(by_class.values())] for by_class in counts.values()]
    names = [*next(iter(counts.values())), "All"]
    rows = [[name, *map(str, (*row, sum(row)))] for name, *row in zip(names, *columns, strict=True)]
    notes = [f"Unreadable: {file}: {why}" for file, why in found["unreadable"].items()]
    notes += [f"Note: {concern}" for concern in found["concerns"]]
    title = f"{found['name']}: {found['examples']:,} examples, as {found['kind']}"
    return Table(title, ["Class", *counts, "All"], rows, notes)


def segments_table(summary: Summary) -> Table:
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
    return Table("Accuracy (%) on unseen domains", ["", *unseen, "Avg"], rows, [])


def scores_table(scores: pns.Scores) -> Table:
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
    return Table("Segments, best first", header, rows, [note])
