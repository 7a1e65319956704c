"""Drawing everything that a folder of results can show, into that folder."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax._internal.layout import (
    ANY_REPORT,
    COMPARISON,
    LABELS,
    PAGE,
    REPORT,
    SUMMARY,
    SWEEP,
    TABLES,
    TRAINING,
)
from causal_jax._internal.unlisted_runs import reads_like_ours
from causal_jax._internal.wording import printable_lines
from causal_jax.benchmark.results import Results
from causal_jax.errors import InputError
from causal_jax.report import (
    anonymous,
    charts,
    clinical,
    formats,
    overviews,
    page,
    repairs,
    sweep_figures,
    verdicts,
)
from causal_jax.report.findings import findings, foremost
from causal_jax.report.tables import tables_of
from causal_jax.results import comparison, thumbnails
from causal_jax.results.result import Result, read_gallery
from causal_jax.training import log


def write_all(folder: str | os.PathLike, *, images: bool) -> str:
    folder = storage.as_path(folder)
    if (folder / SWEEP).is_file():
        return _of_sweep(Results.load(folder), images=images)
    if (folder / SUMMARY).is_file():
        return _of_model(folder, images=images)
    if (folder / COMPARISON).is_file():
        return _of_comparison(folder, images=images)
    raise InputError(
        f"{folder} holds no results ({SUMMARY} or {SWEEP}); give the folder that fit, score, "
        "sweep or an experiment wrote"
    )


def _of_model(folder: Path, *, images: bool) -> str:
    result = Result.load(folder)
    name = storage.shown(
        folder.resolve().parents[1]
        if result.summary.label and folder.resolve().parent.name == LABELS
        else folder
    )
    run_folder.refuse_strangers(folder, REPORT)
    shown = result if images else anonymous.of_run(result)
    if labels := result.summary.labels:
        for label in labels:
            _of_model(folder / LABELS / Path(label.folder).name, images=images)
        _write(folder, page.labels_page(shown.summary), {})
        return printable_lines(formats.terminal(clinical.labels_table(result.summary)))
    figures = dict(model_figures(shown))
    lines, name_shown = log.read(folder / TRAINING), name if images else "RUN"
    _write(folder, page.model_page(shown, figures, name_shown, images=images, log=lines), figures)
    return printable_lines("".join(f"{line}\n" for line in _lines(result, name)))


def _of_comparison(folder: Path, *, images: bool) -> str:
    content = storage.read_json(folder / COMPARISON, newest=comparison.FORMAT_VERSION)
    found = comparison.Comparison.from_json(content)
    files = thumbnails.unpacked(read_gallery(folder))
    run_folder.refuse_strangers(folder, [PAGE])
    shown = found if images else anonymous.of_comparison(found)
    run_folder.write(folder, {PAGE: page.comparison_page(shown, files, images=images)})
    return formats.terminal(overviews.comparison_table(found))


def _lines(result: Result, folder: str) -> Iterator[str]:
    """The first screen of the page, for a terminal."""
    summary = result.summary
    if summary.repair:
        yield " ".join(repairs.sentences(summary, folder))
    if headline := verdicts.headline(summary):
        yield headline
    for card in verdicts.cards(summary):
        yield f"  {card.state}: {card.title} [{card.suspect.name}]. {card.in_short}"
    yield from verdicts.grounds(summary)
    yield from (finding.text for finding in foremost(findings(result)))
    if summary.threshold or summary.positive:
        yield from (f"\n{formats.terminal(table)}" for table in clinical.to_quote(summary))
    if step := verdicts.next_step(summary, folder):
        yield from ("", step.advice, *[f"    {step.command}"] * bool(step.command))


def model_figures(result: Result) -> Iterator[tuple[str, str | bytes]]:
    chosen, gallery = result.summary.segments, result.gallery
    kept = chosen.kept if chosen else []
    if result.scores:
        yield "scores.svg", charts.scores_by_domain(result.scores)
        yield "ranking.svg", charts.ranking(result.scores, kept, **page.rule_of(result))
    if chosen:
        yield "accuracy-against-k.svg", charts.accuracy_against_k(chosen.curve, len(kept))
    if "swaps" in gallery:
        from causal_jax.report import canvas, swaps_figure

        figure = swaps_figure.swaps(gallery["originals"], gallery["swaps"], kept)
        yield "swaps.png", canvas.png(figure)


def _of_sweep(results: Results, *, images: bool) -> str:
    folder, fixed, tables = results.folder, results.about["fixed"], tables_of(results)
    run_folder.refuse_strangers(folder, [*TABLES, *REPORT])
    results.write_rows()
    results.write_log()
    text = formats.write(folder, tables)
    figures = {
        f"averages-{rule}.svg": chart
        for rule in fixed["selections"]
        if (chart := sweep_figures.averages(results, rule))
    }
    lines = log.read(folder / TRAINING)
    _write(folder, page.sweep_page(fixed["dataset"], tables, figures, lines), figures)
    for explained in (folder / name for name in results.about["methods"]):
        if reads_like_ours(explained / SUMMARY):
            _of_model(explained, images=images)
    return text


def _write(folder: Path, html: str, figures: Mapping[str, str | bytes]) -> None:
    files = {f"figures/{name}": content for name, content in figures.items()}
    run_folder.write(folder, {PAGE: html, **files}, outdated=ANY_REPORT)
