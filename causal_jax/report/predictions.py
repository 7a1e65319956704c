"""Predictions as a CSV file."""

import csv
from collections.abc import Iterable
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax.classifier.model import Predictions
from causal_jax.errors import InputError
from causal_jax.report.formats import inert

HEADER = b"path,label,confidence"


def write_predictions(chunks: Iterable[Predictions], path: Path, *, overwrite: bool = False) -> int:
    """Streams rows to `path`, and counts them. Only earlier predictions are replaced unasked."""
    path = storage.as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}")
    if path.is_file():
        with path.open("rb") as old:
            ours = old.readline(99).strip() == HEADER
        run_folder.refuse_finished(path.parent, [path.name], overwrite or ours)
    count = 0
    with (
        storage.replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(HEADER.decode().split(","))
        for chunk in chunks:
            rows = zip(chunk.paths, chunk.labels, chunk.confidence, strict=True)
            writer.writerows((inert(name), inert(label), f"{p:.6f}") for name, label, p in rows)
            count += len(chunk.paths)
    return count
