"""Predictions as a CSV file."""

import csv
from collections.abc import Iterable
from pathlib import Path

from causal_jax._internal import run_folder, storage
from causal_jax._internal.wording import inert
from causal_jax.classifier.model import Predictions, Trusted
from causal_jax.errors import InputError

HEADER = b"path,label,confidence"


def write_predictions(chunks: Iterable[Predictions], path: Path, *, overwrite: bool = False) -> int:
    """Streams rows to `path`, and counts them. Only earlier predictions are replaced unasked."""
    path = storage.as_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file, such as {path / 'predictions.csv'}")
    if path.is_file():
        with path.open("rb") as old:
            ours = old.readline(99).strip() in (HEADER, HEADER + b",unfamiliar")
        run_folder.refuse_finished(path.parent, [path.name], overwrite or ours)
    count = 0
    with (
        storage.replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        for chunk in chunks:
            more = [chunk.unfamiliar.astype(int)] if isinstance(chunk, Trusted) else []
            if not count:
                writer.writerow([*HEADER.decode().split(","), *["unfamiliar"] * len(more)])
            rows = zip(chunk.paths, chunk.labels, chunk.confidence, *more, strict=True)
            writer.writerows(
                (inert(n), inert(label), f"{p:.6f}", *rest) for n, label, p, *rest in rows
            )
            count += len(chunk.paths)
    return count
