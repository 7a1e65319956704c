"""What a repair did, and whether it helped, in plain words."""

from collections.abc import Iterator

from causal_jax._internal.layout import MENDED
from causal_jax._internal.wording import listed
from causal_jax.report.evidence_words import points
from causal_jax.report.tables import ReportTable
from causal_jax.results.comparison import BALANCED
from causal_jax.results.repair_record import Line, Repair
from causal_jax.results.summary import Summary


def home(folder: str) -> str:
    """Where the mended model is. A notebook's report has no folder."""
    return f"{folder}/{MENDED}" if folder else "`model`"


def sentences(summary: Summary, folder: str) -> Iterator[str]:
    if (repair := summary.repair) is None:
        return
    if not repair.removed:
        yield (
            "Nothing was repaired, as no shortcut was found on the examples that chose what to "
            f"remove. {home(folder)} has the original's weights."
        )
        return
    if repair.undone:
        yield (
            f"The repair was undone: without {listed(repair.removed)}, {repair.undone}. That may "
            f"be a true cause. {home(folder)} has the original's weights."
        )
        return
    yield _outcome(repair)
    if fallen := [line for line in repair.lines if line.change[0].high < 0]:
        worst = min(fallen, key=lambda line: line.change[0].value)
        yield f"Accuracy fell most on “{worst.name}”, {_from_to(worst)}."
    ways = [
        f"{name} ({'by crossed images' if name in repair.swapped else 'by offsets'})"
        for name in repair.removed
    ]
    yield (
        f"It trained {repair.trained} on {repair.examples:,} images, to ignore {listed(ways)}, and "
        "to weigh the classes equally."
    )
    yield f"The result is in {home(folder)}. Its answers were checked in {repair.runtime}."


def table(summary: Summary) -> ReportTable | None:
    if not (summary.repair and summary.repair.removed):
        return None
    header = ["Group", "Examples", "Before", "After", "Change [95%]"]
    rows = [line.cells for line in summary.repair.lines]
    return ReportTable(
        "Accuracy (%) on examples that the repair did not train on", header, rows, []
    )


def _outcome(repair: Repair) -> str:
    [balanced] = (line for line in repair.lines if line.name == BALANCED)
    overall = f"With the classes weighted equally, accuracy went {_from_to(balanced)}."
    if (gain := repair.gain) is None:
        return f"The repair did not clearly help, so keep the original. {overall}"
    if gain.name == BALANCED:
        return f"The repair helped. {overall}"
    return (
        f"The repair helped: on “{gain.name}” accuracy went {_from_to(gain)}, a gain of "
        f"{points(gain.change[0])}. {overall}"
    )


def _from_to(line: Line) -> str:
    return f"from {line.accuracy[0].value:.0%} to {line.accuracy[1].value:.0%}"
