"""`predict`: a saved model's answers, as a CSV file."""

import csv
from collections.abc import Iterable
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax._internal.wording import inert
from causal_jax.classifier.model import Predictions, load
from causal_jax.commands.options import Reading
from causal_jax.errors import InputError

HEADER = ("path", "label", "confidence")


def predict(
    run: Path, inputs: list[Path], out: Path, reading: Reading, trust: bool, overwrite: bool
) -> int:
    """Writes `out`, and counts its rows."""
    model, (_, columns, encoding, skip) = load(run), reading
    request = storage.fingerprint(
        [model.fingerprint(), [str(p.absolute()) for p in inputs], columns]
    )
    chunks = model.stream(
        inputs, trust=trust, skip_unreadable=skip, columns=columns, encoding=encoding
    )
    return write_predictions(chunks, out, request=request, overwrite=overwrite)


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
