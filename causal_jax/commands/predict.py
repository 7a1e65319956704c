"""`predict`: a saved model's answers, as a CSV file."""

import csv
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax._internal.wording import inert
from causal_jax.classifier.explanation import Explanation
from causal_jax.classifier.loading import load, load_one
from causal_jax.classifier.many import LabelPredictions, ManyLabels
from causal_jax.classifier.model import Classifier, Predictions
from causal_jax.commands.options import Reading
from causal_jax.data import model_inputs
from causal_jax.data.images import Images
from causal_jax.data.readers.options import Options
from causal_jax.errors import InputError

EXPLAINED = 100
_PAGE_START = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Explanations</title>'
    "<style>body { font-family: system-ui, sans-serif } th { text-align: left }</style>"
)


def predict(
    run: Path,
    inputs: list[Path],
    out: Path,
    reading: Reading,
    trust: bool,
    overwrite: bool,
    probabilities: bool = False,
) -> int:
    """Writes `out`, and counts its rows."""
    model, (_, columns, encoding, skip) = load(run), reading
    chunks = model.stream(
        inputs, trust=trust, skip_unreadable=skip, columns=columns, encoding=encoding
    )
    outputs = list(model.labels) if isinstance(model, ManyLabels) else model.classes * probabilities
    return write_predictions(
        chunks, out, request=_request(model, inputs, reading), overwrite=overwrite, outputs=outputs
    )


def explain(
    run: Path, inputs: list[Path], out: Path, reading: Reading, overwrite: bool
) -> list[Explanation]:
    """Explains the first inputs, and writes them as a page to `out`."""
    model, (_, columns, encoding, skip) = load_one(run), reading
    request = _request(model, inputs, reading)
    again = run_folder.answers(out.parent, out.name, request)
    run_folder.refuse_finished(out.parent, [out.name], overwrite or again)
    options = Options.checked(columns, encoding, labelled=False)
    names, some = model_inputs.gather(inputs, options, skip)
    found = []
    for row, name in enumerate(names[:EXPLAINED]):
        one = some.take([row]) if isinstance(some, Images) else some[row]
        found.append(model.explain(one)._replace(name=name))
    page = "<hr>".join(each._repr_html_() for each in found)
    with run_folder.writing(out.parent, request=request) as draft:
        (draft / out.name).write_text(_PAGE_START + page, "utf-8", "replace")
    return found


def _request(model: Classifier | ManyLabels, inputs: list[Path], reading: Reading) -> str:
    places = [str(path.absolute()) for path in inputs]
    return storage.fingerprint([model.fingerprint(), places, reading.columns])


def write_predictions(
    chunks: Iterable[Predictions | LabelPredictions],
    path: Path,
    *,
    request: str | None = None,
    overwrite: bool = False,
    outputs: Sequence[str] = (),
) -> int:
    """Streams rows to `path`, and counts them. Each of the `outputs` gets a column of its own.

    Only an untouched answer to the same `request` is replaced unasked. With `overwrite`, a file
    that is not as we wrote it is kept under another name.
    """
    path = storage.as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}")
    if path.suffix.lower() not in (".csv", ".txt", ""):
        raise InputError(f"predict writes CSV, so {path.name} would mislead; use {path.stem}.csv")
    again = run_folder.answers(path.parent, path.name, request)
    run_folder.refuse_finished(path.parent, [path.name], overwrite or again)
    count = 0
    with (
        run_folder.writing(path.parent, request=request) as draft,
        storage.replacing(draft / path.name) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        for chunk in chunks:
            columns = _columns(chunk, outputs)
            if not count:
                writer.writerow(name for name, _ in columns)
            writer.writerows(zip(*(cells for _, cells in columns), strict=True))
            count += len(chunk.paths)
    return count


def _columns(
    chunk: Predictions | LabelPredictions, outputs: Sequence[str]
) -> list[tuple[str, Iterable[object]]]:
    found: list[tuple[str, Iterable[object]]] = [("path", map(inert, chunk.paths))]
    if isinstance(chunk, Predictions):
        found += [("label", map(inert, chunk.labels)), ("confidence", _digits(chunk.confidence))]
    else:
        found += [("labels", [inert("|".join(compress(outputs, row))) for row in chunk.present])]
    if chunk.unfamiliar is not None:
        found += [("unfamiliar", chunk.unfamiliar.astype(int))]
    return found + [
        (f"p_{n}", map("{:.9g}".format, chunk.probabilities[:, at])) for at, n in enumerate(outputs)
    ]


def _digits(probabilities: Iterable[float]) -> list[str]:
    return [f"{p:.6f}" for p in probabilities]
