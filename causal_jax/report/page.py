"""The HTML report: one file, with its pictures inside and no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from causal_jax import pns
from causal_jax.audit.result import Audit
from causal_jax.audit.summary import mean_accuracy
from causal_jax.data.images import to_pillow
from causal_jax.report.findings import findings
from causal_jax.report.overlays import overlay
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


def model_page(audit: Audit, figures: Mapping[str, bytes]) -> str:
    """The report of a fitted model or of scored features."""
    summary = audit.summary
    return _TEMPLATES.get_template("model.html").render(
        summary=summary,
        findings=findings(audit),
        figures=figures,
        segments=_segments(audit),
        cues=_cues(audit),
        mean_accuracy=mean_accuracy,
    )


def sweep_page(title: str, tables: Sequence[Table], figures: Mapping[str, bytes]) -> str:
    """The report of a sweep."""
    return _TEMPLATES.get_template("sweep.html").render(title=title, tables=tables, figures=figures)


def rule_of(audit: Audit) -> dict[str, Any]:
    """The options of `pns.cross_domain` that ranked the audit's segments."""
    kept = audit.summary.segments
    return {"ranking": kept.ranking, "agreement_weight": kept.agreement_weight} if kept else {}


def _segments(audit: Audit) -> list[dict[str, Any]]:
    """What the page says of each segment, best first."""
    if audit.scores is None:
        return []
    found = pns.intervals(audit.scores, **rule_of(audit))
    chosen = audit.summary.segments
    return [
        {
            "name": found.segments[index],
            "score": found.score[index],
            "low": found.low[index],
            "high": found.high[index],
            "kept": index in chosen.kept if chosen else None,
            "alone": chosen.alone[index] if chosen else None,
            "examples": _examples(audit, index),
        }
        for index in np.argsort(-found.score, kind="stable")
    ]


def _cues(audit: Audit) -> list[dict[str, Any]]:
    """What the page says of each source's own cue."""
    if (chosen := audit.summary.segments) is None:
        return []
    return [
        {"source": source, "alone": alone, "examples": _examples(audit, row)}
        for row, (source, alone) in enumerate(chosen.cues.items(), len(chosen.alone))
    ]


def _examples(audit: Audit, segment: int) -> list[dict[str, Any]]:
    gallery, summary = audit.gallery, audit.summary
    return [
        {
            "image": _jpeg(image),
            "map": _jpeg(overlay(image, gallery["maps"][segment, i]))
            if "maps" in gallery
            else None,
            "label": summary.classes[gallery["labels"][segment, i]],
            "domain": list(summary.sources)[gallery["domains"][segment, i]],
        }
        for i, image in enumerate(gallery["images"][segment] if gallery else ())
    ]


def _jpeg(image: np.ndarray) -> str:
    file = io.BytesIO()
    to_pillow(image).save(file, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
