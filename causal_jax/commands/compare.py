"""`compare`: what changed from one run to the next, on the examples that they share."""

import collections
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from causal_jax._internal import run_folder, storage
from causal_jax._internal.layout import (
    COMPARISON,
    EXAMPLES,
    GALLERY,
    LABELS,
    MENDED,
    PAGE,
    SUMMARY,
    SWEEP,
)
from causal_jax._internal.wording import count, listed, warn
from causal_jax.classifier.as_foreign import if_ours
from causal_jax.classifier.loading import load_one
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.unseen import unseen_by
from causal_jax.commands import stages
from causal_jax.commands.auditing import OTHER, overrides_in
from causal_jax.commands.evaluate import labelled_for
from causal_jax.commands.options import Reading
from causal_jax.commands.output import LastStep
from causal_jax.data.made_images import pixels_at
from causal_jax.data.readers import Columns, Data, tasks
from causal_jax.data.readers.names import key
from causal_jax.data.record import Subset
from causal_jax.errors import InputError, unknown
from causal_jax.evidence.examples import is_grouped, units_of
from causal_jax.evidence.rules import MIN_EXAMPLES
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.model import Foreign
from causal_jax.results import comparison, thumbnails
from causal_jax.results.comparison import Comparison, Shared
from causal_jax.results.result import FORMAT_VERSION, Result
from causal_jax.results.summary import Summary

if TYPE_CHECKING:
    import pyarrow

Found = tuple[Shared, str, Callable[[int], bytes | None]]
"""The shared examples, what to call them, and the picture of any one."""


def compare(
    *runs: str | os.PathLike,
    data: Data | None = None,
    by: str | None = None,
    out: str | os.PathLike | None = None,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
    overwrite: bool = False,
    then: LastStep | None = None,
) -> Comparison:
    """Sets each run against the first, on examples that none of them trained on.

    Args:
        runs: folders that `fit`, `audit`, `evaluate` or `score` wrote.
        data: labelled examples to run the saved models on. With none, the runs' own tables serve.
        by: a column that, with the class, makes the groups. The default is that of the first run.
        out: a folder for the figures and the pictures of a page.

    The other arguments are those of `fit`.
    """
    folders, names = list(map(storage.as_path, runs)), list(map(str, runs))
    if len(set(names)) < max(len(names), 2):
        raise InputError("compare needs two or more different runs; give their folders")
    if lacking := [n for n, f in zip(names, folders, strict=True) if not (f / SUMMARY).is_file()]:
        raise InputError(f"{listed(lacking)} holds no run; give folders that fit or audit wrote")
    request = storage.fingerprint([names, by, str(data)])
    if folder := None if out is None else storage.as_path(out):
        for name in (SUMMARY, SWEEP):
            run_folder.refuse_other_kind(folder, name, "a run, whose report would be lost")
        run_folder.refuse_strangers(folder, [COMPARISON, GALLERY, PAGE])
        # One that was stopped before its page is simply done again.
        lacks_page = then is not None and not (folder / PAGE).exists()
        is_stopped = lacks_page and run_folder.answers(folder, COMPARISON, request)
        run_folder.refuse_finished(folder, [COMPARISON], overwrite or is_stopped)
    results = list(map(Result.load, folders))
    if many := [name for name, result in zip(names, results, strict=True) if result.summary.labels]:
        raise InputError(f"{listed(many)} has many labels; compare the folders in its {LABELS}/")
    positives = (result.summary.positive for result in results)
    if len({frozenset(map(key, classes)) for classes in positives if classes}) > 1:
        raise InputError("the runs count different classes as positive; compare models of one task")
    summaries = [result.summary for result in results]
    if data is None:
        shared, on, picture = from_tables(results, names, by)
    else:
        reading = Reading(splits, columns, encoding)
        shared, on, picture = _from_models(folders, summaries, data, reading, by)
    found = comparison.compared(names, summaries, shared, on)
    if folder:
        pictures = {c.row: file for c in found.changes if (file := picture(c.row))}
        with run_folder.writing(folder, [PAGE], request) as draft:
            header = {"format_version": comparison.FORMAT_VERSION}
            storage.write_json(draft / COMPARISON, header | found.to_json())
            arrays = {"format_version": FORMAT_VERSION, **thumbnails.packed(pictures)}
            storage.write_arrays(draft / GALLERY, arrays)
        if then:
            then(folder)
    return found


def from_tables(results: Sequence[Result], names: Sequence[str], by: str | None) -> Found:
    if old := [n for n, result in zip(names, results, strict=True) if result.examples is None]:
        raise InputError(
            f"{listed(old)} has no {EXAMPLES}, as an earlier release wrote it; give the examples "
            "to compare on with --data"
        )
    places, on = _matched(results, ("test", "target")), "the test examples that the runs share"
    if len(places[0]) < MIN_EXAMPLES:
        places = _matched(results, ("test", "target", "held out"))
        on = "the held-out examples that the runs share, which also chose their settings"
    _enough(len(places[0]), names)
    tables = [r.examples.take(rows) for r, rows in zip(results, places, strict=True) if r.examples]
    first, test = tables[0], results[0].summary.test

    def cells(name: str, table: "pyarrow.Table" = first) -> np.ndarray:
        return np.array(table[name].to_pylist())

    by = by or (test.by if test else "domain")
    known = {"domain": "domain"} | {
        name.removeprefix("column:"): name
        for name in first.column_names
        if name.startswith("column:")
    }
    if by not in known:
        raise unknown("column", by, known)
    flags = {s.name: f"conflicts:{s.name}" for each in results for _, s in each.summary.leading}
    shared = Shared(
        cells("name"),
        cells("label"),
        np.char.add(f"{by}=", cells(known[by])),
        np.unique(cells("group"), return_inverse=True)[1] if is_grouped(first) else None,
        {
            name: cells(flag).astype(bool)
            for name, flag in flags.items()
            if flag in first.column_names
        },
        np.stack([cells("answer", table) for table in tables]),
        cells("weight") if "weight" in first.column_names else 1.0,
    )
    files, rows = thumbnails.unpacked(results[0].gallery), cells("row")
    return shared, on, lambda row: files.get(rows[row])


def _matched(results: Sequence[Result], splits: Sequence[str]) -> list[list[int]]:
    """For each run, the places in its table of the examples that all of them answered."""
    found = []
    for table in (result.examples for result in results if result.examples):
        seen, places = collections.Counter[tuple[str, str]](), {}
        cells = (table[name].to_pylist() for name in ("digest", "label", "split", "answer"))
        for place, (digest, label, split, answer) in enumerate(zip(*cells, strict=True)):
            if split in splits and answer is not None:
                seen[digest, label] += 1
                places[digest, label, seen[digest, label]] = place
        found.append(places)
    common = [key for key in found[0] if all(key in places for places in found)]
    return [[places[key] for key in common] for places in found]


def _from_models(
    folders: Sequence[Path],
    summaries: Sequence[Summary],
    source: Data,
    reading: Reading,
    by: str | None,
) -> Found:
    models, raw = list(map(_model_in, folders, summaries)), reading.read(source, by, many=True)
    ours = [model for model in models if isinstance(model, Classifier)]
    if len({(model.classes, model.summary.get("label")) for model in ours}) > 1:
        raise InputError("the models have different classes; compare models of one task")
    if ours:
        raw = stages.check(
            labelled_for(ours[0], raw), False, size=ours[0].input_shape[0], depth=ours[0].depth
        ).data
    else:
        tasks.refuse_many(raw := stages.check(raw, False).data)
    test = raw.listed(Subset.TEST)
    admitted = [unseen_by(m if m in ours else None, raw, test | (not test.any())) for m in models]  # type: ignore[arg-type]
    for concern in dict.fromkeys(concern for each in admitted for concern in each.concerns):
        warn(concern)
    data = raw.take(functools.reduce(np.intersect1d, (each.rows for each in admitted)))
    _enough(len(data), list(map(str, folders)))
    classes = np.array([*data.classes, OTHER])
    answers = [
        model.rule.answers(model.probabilities(data))
        if isinstance(model, Classifier)
        else model.logits(data).argmax(axis=1)
        for model in models
    ]
    shared = Shared(
        np.array([data.name_of(row) for row in range(len(data))]),
        classes[data.labels],
        np.char.add(f"{by or 'domain'}=", data.column(by or "domain")),
        units_of(data),
        {},
        classes[np.stack(answers)],
    )

    def picture(row: int) -> bytes | None:
        images = data.images
        return None if images is None else thumbnails.webp(pixels_at(images, row), 6000)

    return shared, "the given examples that no model has seen", picture


def _model_in(folder: Path, summary: Summary) -> Classifier | Foreign:
    """The model that a run saved, or else the one that it audited."""
    if summary.judged != "answers":
        return load_one(folder)
    words = summary.audited or summary.model or []
    flags = dict(zip((word[2:] for word in words[::2]), words[1::2], strict=True))
    if summary.repair and summary.repair.file is not None:
        flags["model"] = str(folder / MENDED / summary.repair.file)
    if "model" not in flags or ".py:" in flags["model"]:
        raise InputError(
            f"{folder} is of a table of answers or of a model in Python, which a run can't open "
            "again; audit each model on this data, and compare those runs without --data"
        )
    return if_ours(flags["model"]) or open_model(flags["model"], overrides_in(flags))  # type: ignore[return-value]


def _enough(shared: int, names: Sequence[str]) -> None:
    if shared < MIN_EXAMPLES:
        raise InputError(
            f"{listed(names)} share {count(shared, 'example')} that none of them trained on: they "
            "are of other data or other labels, or each held out other rows; give labelled "
            "examples that are new to all of them with --data"
        )
