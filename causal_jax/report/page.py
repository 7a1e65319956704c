"""The HTML report: one file, with its pictures inside and no script."""

import base64
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from causal_jax import pns
from causal_jax.evidence.result import Result
from causal_jax.evidence.summary import mean_accuracy
from causal_jax.report import pictures, verdicts
from causal_jax.report.findings import findings
from causal_jax.report.tables import Table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}"
_TEMPLATES.filters["png"] = lambda file: "data:image/png;base64," + base64.b64encode(file).decode()
_TEMPLATES.filters["ranged"] = lambda e: (
    "–" if e is None else f"{100 * e.value:z.1f} [{100 * e.low:z.1f}, {100 * e.high:z.1f}]"
)
_TEMPLATES.filters["shade"] = lambda share: (
    "" if share is None else f"background: rgb(217 115 13 / {0.7 * (1 - share):.2f})"
)


def model_page(result: Result, figures: Mapping[str, bytes], folder: str) -> str:
    """The report of a fit, an evaluation, an audit or a scoring, which goes into `folder`."""
    summary = result.summary
    return _TEMPLATES.get_template("model.html").render(
        summary=summary,
        headline=verdicts.headline(summary),
        grounds=list(verdicts.grounds(summary)),
        sections=verdicts.sections(summary, folder),
        questions=verdicts.questions(summary, folder),
        next_step=verdicts.next_step(summary, folder),
        findings=findings(result),
        pictures=functools.partial(pictures.named, result),
        parts=sorted(
            enumerate(summary.parts or ()),
            key=lambda p: (-(p[1].reliance.value if p[1].reliance else 0), -p[1].link),
        ),
        figures=figures,
        segments=_segments(result),
        cues=_cues(result),
        mean_accuracy=mean_accuracy,
    )


def sweep_page(title: str, tables: Sequence[Table], figures: Mapping[str, bytes]) -> str:
    """The report of a sweep."""
    return _TEMPLATES.get_template("sweep.html").render(title=title, tables=tables, figures=figures)


def rule_of(result: Result) -> dict[str, Any]:
    """The options of `pns.cross_domain` that ranked the audit's segments."""
    kept = result.summary.segments
    return {"ranking": kept.ranking, "agreement_weight": kept.agreement_weight} if kept else {}


def _segments(result: Result) -> list[dict[str, Any]]:
    """What the page says of each segment, best first."""
    if result.scores is None:
        return []
    found = pns.intervals(result.scores, **rule_of(result))
    chosen = result.summary.segments
    return [
        {
            "name": found.segments[index],
            "score": found.score[index],
            "low": found.low[index],
            "high": found.high[index],
            "kept": index in chosen.kept if chosen else None,
            "alone": chosen.alone[index] if chosen else None,
            "examples": pictures.of_segment(result, index),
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
