"""The HTML report: one file, with its pictures, its data and its script inside."""

import base64
import functools
import hashlib
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from causal_jax import pns
from causal_jax._internal.layout import PAGE, REVIEW
from causal_jax.report import (
    advice,
    clinical,
    curves,
    explorer,
    pictures,
    repairs,
    verdicts,
)
from causal_jax.report.findings import findings, foremost, sentence
from causal_jax.report.tables import ReportTable
from causal_jax.report.templating import TEMPLATES
from causal_jax.results import review
from causal_jax.results.comparison import Comparison
from causal_jax.results.result import Result
from causal_jax.results.summary import Summary, mean_accuracy
from causal_jax.training.log import LogLine


class Script(NamedTuple):
    """The page's one script, and the digest that alone is allowed to run."""

    text: str
    digest: str


@functools.cache
def _script() -> Script:
    files = sorted((resources.files(__package__) / "script").iterdir(), key=lambda file: file.name)
    text = "\n".join(
        file.read_text(encoding="utf-8") for file in files if file.name.endswith(".js")
    )
    return Script(text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


TEMPLATES.filters["sentence"] = sentence
TEMPLATES.globals |= {
    "script": _script,
    "embedded": explorer.embedded,
}


def model_page(
    result: Result,
    figures: Mapping[str, str | bytes],
    folder: str,
    *,
    images: bool,
    log: Sequence[LogLine] = (),
) -> str:
    """The report of a fit, an evaluation, an audit or a scoring, which goes into `folder`."""
    summary, rows = result.summary, explorer.content(result, images=images)
    cards, found = verdicts.cards(summary), findings(result)
    can_mark = rows and rows["pictures"] and any(rows["markable"]) and summary.traits
    return TEMPLATES.get_template("model.html").render(
        summary=summary,
        folder=folder,
        images=images,
        explorer=rows,
        marking=can_mark
        and advice.answering(summary, ["examples:marks.csv"], folder, removing=True),
        repair=list(repairs.sentences(summary, folder)),
        repair_table=repairs.table(summary),
        to_quote=clinical.to_quote(summary)
        if summary.positive or summary.threshold or len(summary.sources) > 1
        else [],
        diagnoses=clinical.tables(summary),
        headline=verdicts.headline(summary),
        grounds=list(verdicts.grounds(summary)),
        cards=cards,
        review=_review(result, cards, folder),
        next_step=verdicts.next_step(summary, folder, images=images),
        foremost=foremost(found),
        findings=[each for each in found if each not in foremost(found)],
        pictures=functools.partial(pictures.named, result),
        figures=figures,
        curves=curves.charts(log),
        segments=_segments(result),
        cues=_cues(result),
        mean_accuracy=mean_accuracy,
    )


def _review(result: Result, cards: Sequence[verdicts.Card], folder: str) -> dict[str, Any] | None:
    """What the page's script makes a command and `review.json` from."""
    summary, names = result.summary, [card.suspect.name for card in cards if card.open]
    if not (names and summary.verdict):
        return None
    return {
        "flags": {
            n: {a: advice.answer(summary, a, n) for a in ("ignore", "accept")} for n in names
        },
        "starts": summary.command and [advice.start(summary, removing=x) for x in (False, True)],
        "end": advice.end(folder),
        "python": advice.in_python(summary, f'review="{REVIEW}"', removing=False),
        "file": result.review and review.to_json(result.review),
    }


def comparison_page(found: Comparison, files: Mapping[int, bytes], *, images: bool) -> str:
    """`files` has the thumbnails of its `changes`."""
    changed = {}
    for title, was_right in {"wrong": False, "right": True}.items():
        some = [c for c in found.changes if images and (c.answers[0] == c.label) == was_right]
        total = found.changed[was_right] if found.changed else len(some)
        part = f": the first {len(some)} of {total:,}" if total > len(some) else ""
        changed[f"Answers that changed where the first run was {title}{part}"] = [
            pictures.of_change(change, files.get(change.row)) for change in some
        ]
    return TEMPLATES.get_template("comparison.html").render(found=found, changed=changed)


def labels_page(summary: Summary) -> str:
    """The index of a run on many labels."""
    links = [f"{label.folder}/{PAGE}" for label in summary.labels or ()]
    table = clinical.labels_table(summary)
    return TEMPLATES.get_template("labels.html").render(
        table=table, links=links, verdict=summary.verdict
    )


def sweep_page(
    title: str, tables: Sequence[ReportTable], figures: Mapping[str, str], log: Sequence[LogLine]
) -> str:
    """The report of a sweep."""
    return TEMPLATES.get_template("sweep.html").render(
        title=title, tables=tables, figures=figures, curves=curves.charts(log)
    )


def rule_of(result: Result) -> dict[str, Any]:
    """The options of `pns.cross_domain` that ranked the audit's segments."""
    kept = result.summary.segments
    return {"ranking": kept.ranking, "agreement_weight": kept.agreement_weight} if kept else {}


def _segments(result: Result) -> list[dict[str, Any]]:
    """What the page says of each segment, best first."""
    if result.scores is None:
        return []
    found = pns.intervals(result.scores, **rule_of(result))
    chosen, chance = result.summary.segments, 1 / len(result.summary.classes)

    def examples(index: int) -> list[pictures.Picture]:
        """A head that learnt nothing is equally unsure of every image."""
        is_blank = chosen and max(chosen.alone[index]) <= chance + 1e-6
        return [] if is_blank else pictures.of_segment(result, index)

    return [
        {
            "name": found.segments[index],
            "score": found.score[index],
            "low": found.low[index],
            "high": found.high[index],
            "kept": index in chosen.kept if chosen else None,
            "alone": chosen.alone[index] if chosen else None,
            "examples": examples(index),
        }
        for index in np.argsort(-found.score, kind="stable")
    ]


def _cues(result: Result) -> list[dict[str, Any]]:
    """What the page says of each source's own cue."""
    if (chosen := result.summary.segments) is None:
        return []
    return [
        {"source": source, "alone": alone, "examples": pictures.of_segment(result, row)}
        for row, (source, alone) in enumerate(chosen.cues.items(), len(chosen.alone))
    ]
