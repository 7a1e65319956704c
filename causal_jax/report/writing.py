"""Drawing everything that a folder of results can show, into that folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from causal_jax._internal import run_folder, storage
from causal_jax._internal.run_folder import PAGE, REPORT, ROWS, SUMMARY, SWEEP, TABLES
from causal_jax._internal.wording import printable_lines
from causal_jax.audit.result import Audit
from causal_jax.benchmark.results import Results
from causal_jax.errors import InputError
from causal_jax.report import canvas, formats, page, segment_figures, sweep_figures, verdicts
from causal_jax.report.findings import findings
from causal_jax.report.tables import tables_of


def write_all(folder: str | os.PathLike) -> str:
    folder = storage.as_path(folder)
    if (folder / SWEEP).is_file():
        return _of_sweep(Results.load(folder))
    if (folder / SUMMARY).is_file():
        return _of_model(folder)
    raise InputError(
        f"{folder} holds no results ({SUMMARY} or {SWEEP}); give the folder that fit, score, "
        "sweep or an experiment wrote"
    )


def _of_model(folder: Path) -> str:
    audit = Audit.load(folder)
    run_folder.refuse_strangers(folder, REPORT)
    run_folder.remove(folder, REPORT)
    figures = _saved(folder, _model_figures(audit))
    storage.write_text(folder / PAGE, page.model_page(audit, figures, storage.shown(folder)))
    return printable_lines("".join(f"{line}\n" for line in _lines(audit, storage.shown(folder))))


def _lines(audit: Audit, folder: str) -> Iterator[str]:
    """The verdicts and findings, for a terminal."""
    if headline := verdicts.headline(audit.summary):
        yield from (headline, "")
    for _, shortcut in audit.summary.leading:
        title, evidence, advice, command = verdicts.verdict(shortcut, audit.summary, folder)
        yield f"{title}. {evidence} {advice}"
        yield from ("", f"    {command}", "") if command else ("",)
    yield from (f"- {finding.text}" for finding in findings(audit))


def _model_figures(audit: Audit) -> Iterator[tuple[str, Figure]]:
    chosen = audit.summary.segments
    kept = chosen.kept if chosen else []
    if audit.scores:
        yield "scores", segment_figures.scores_by_domain(audit.scores)
        yield "ranking", segment_figures.ranking(audit.scores, kept, **page.rule_of(audit))
    if chosen:
        yield (
            "accuracy-against-k",
            segment_figures.accuracy_against_k(chosen.curve, len(kept)),
        )
    if "swaps" in audit.gallery:
        yield (
            "swaps",
            segment_figures.swaps(audit.gallery["originals"], audit.gallery["swaps"], kept),
        )


def _of_sweep(results: Results) -> str:
    folder, fixed, tables = results.folder, results.about["fixed"], tables_of(results)
    run_folder.refuse_strangers(folder, [ROWS, *TABLES, *REPORT])
    results.write_rows()
    text = formats.write(folder, tables)
    drawn = (
        (f"averages-{rule}", sweep_figures.averages(results, rule)) for rule in fixed["selections"]
    )
    storage.write_text(
        folder / PAGE, page.sweep_page(fixed["dataset"], tables, _saved(folder, drawn))
    )
    for explained in (folder / name for name in results.about["methods"]):
        if run_folder.is_ours(explained / SUMMARY):
            _of_model(explained)
    return text


def _saved(folder: Path, figures: Iterator[tuple[str, Figure]]) -> dict[str, bytes]:
    return {
        name: canvas.save(figure, folder / "figures" / f"{name}.png") for name, figure in figures
    }
