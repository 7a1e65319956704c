"""`predict`: a saved model's answers, as a CSV file."""

import csv
from collections.abc import Iterable
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax._internal.wording import inert
from causal_jax.classifier.explanation import Explanation
from causal_jax.classifier.model import Classifier, Predictions, load
from causal_jax.commands.options import Reading
from causal_jax.data import model_inputs
from causal_jax.data.images import Images
from causal_jax.data.readers.options import Options
from causal_jax.errors import InputError

HEADER = ("path", "label", "confidence")
EXPLAINED = 100
_PAGE_START = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>Explanations</title>'
    "<style>body { font-family: system-ui, sans-serif } th { text-align: left }</style>"
)


def predict(
    run: Path, inputs: list[Path], out: Path, reading: Reading, trust: bool, overwrite: bool
) -> int:
    """Writes `out`, and counts its rows."""
    model, (_, columns, encoding, skip) = load(run), reading
    chunks = model.stream(
        inputs, trust=trust, skip_unreadable=skip, columns=columns, encoding=encoding
    )
    return write_predictions(
        chunks, out, request=_request(model, inputs, reading), overwrite=overwrite
    )


def explain(
    run: Path, inputs: list[Path], out: Path, reading: Reading, overwrite: bool
) -> list[Explanation]:
    """Explains the first inputs, and writes them as a page to `out`."""
    model, (_, columns, encoding, skip) = load(run), reading
    request = _request(model, inputs, reading)
    again = run_folder.answers(out.parent, out.name, request)
    run_folder.refuse_finished(out.parent, [out.name], overwrite or again)
    options = Options.checked(columns, encoding, labelled=False)
    names, some = model_inputs.gather(inputs, options, skip)
    found = [
        model.explain(some.take([row]) if isinstance(some, Images) else some[row])._replace(
            name=name
        )
        for row, name in enumerate(names[:EXPLAINED])
    ]
    page = "<hr>".join(each._repr_html_() for each in found)
    with run_folder.writing(out.parent, request=request) as draft:
        (draft / out.name).write_text(_PAGE_START + page, "utf-8", "replace")
    return found


def _request(model: Classifier, inputs: list[Path], reading: Reading) -> str:
    places = [str(path.absolute()) for path in inputs]
    return storage.fingerprint([model.fingerprint(), places, reading.columns])


def write_predictions(
    chunks: Iterable[Predictions],
    path: Path,
    *,
    request: str | None = None,
    overwrite: bool = False,
) -> int:
    """Streams rows to `path`, and counts them.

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
            more = [] if chunk.unfamiliar is None else [chunk.unfamiliar.astype(int)]
            if not count:
                writer.writerow([*HEADER, *["unfamiliar"] * len(more)])
            rows = zip(chunk.paths, chunk.labels, chunk.confidence, *more, strict=True)
            writer.writerows(
                (inert(n), inert(label), f"{p:.6f}", *rest) for n, label, p, *rest in rows
            )
            count += len(chunk.paths)
    return count
