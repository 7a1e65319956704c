"""The folder that a command writes to, which may also hold a user's own files.

A file counts as ours by how it starts, and never by its name alone. So a folder needs no list of
its contents, and stays recognisable when it is copied, merged, or written by an earlier release.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from causal_jax._internal import storage
from causal_jax._internal.wording import some
from causal_jax.errors import InputError, StorageError

MODEL, SUMMARY, SCORES, GALLERY = "model.safetensors", "summary.json", "scores.npz", "gallery.npz"
SWEEP, ROWS, PAGE = "sweep.json", "results.jsonl", "report.html"
CHECKPOINTS = "checkpoints"

AUDIT = (SUMMARY, SCORES, GALLERY)
TABLES = ("tables.md", "tables.tex", "tables.csv")
_FIGURES = (
    *("scores", "ranking", "accuracy-against-k", "swaps"),
    *("averages-source", "averages-leave-one-source-out", "averages-oracle"),
)
REPORT = (PAGE, *(f"figures/{name}.png" for name in _FIGURES))

_SIGNATURES = {
    ".safetensors": rb'.{8}\{"__metadata__":\{"causal-jax"',
    ".json": rb'(\xef\xbb\xbf)?\{\s*"format_version": \d+,\s*"(files|fixed|histories)"',
    ".jsonl": rb'\Z|\{"format_version": \d+, "dataset"',
    ".npz": rb"PK\x03\x04.{26}format_version\.npy.*(about|images)\.npy",
    ".onnx": rb"\x08.\x12\ncausal-jax",
    ".html": rb"<!doctype html>.{,200}content=\"default-src 'none'; img-src data:; style-src",
    # Release 0.1.0 named no software, which Matplotlib otherwise does, and drew at 130 dpi.
    ".png": rb"\x89PNG.{33}(tEXtSoftware\0causal-jax|pHYs\0\0\x13\xfe)",
    **dict.fromkeys(
        (".md", ".tex", ".csv"),
        rb".{,300}(accuracy \(\\?%\)\. Selection: |Shared segments, and what PNS finds)",
    ),
}


def is_ours(path: Path, suffix: str | None = None) -> bool:
    """Whether `path` is a file that this product wrote, of the kind that its `suffix` says."""
    try:
        with path.open("rb") as file:
            return (
                re.match(_SIGNATURES[suffix or path.suffix], file.read(1024), re.DOTALL) is not None
            )
    except OSError:
        return False


def refuse_strangers(folder: Path, names: Iterable[str], suffix: str | None = None) -> None:
    """Stops if writing `names` into `folder` would replace anything that is not ours."""
    paths = [folder / name for name in names]
    strangers = {path for path in paths if os.path.lexists(path) and not is_ours(path, suffix)}
    strangers |= {p.parent for p in paths if p.parent != folder and p.parent.is_file()}
    if strangers:
        raise InputError(
            f"{some(sorted(strangers))} would be replaced, and causal-jax did not write "
            f"{'them' if len(strangers) > 1 else 'it'}; choose another folder, or move "
            "your files. --overwrite replaces only our own"
        )


def refuse_finished(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Keeps finished work from being lost by a slip."""
    for path in (folder / name for name in names):
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} already exists; choose another place, or pass --overwrite "
                "(overwrite=True in Python) to replace it"
            )


def refuse_other_kind(folder: Path, name: str, kind: str) -> None:
    """Stops if `folder` holds `name`, the mark of a run that would share its report with ours."""
    if is_ours(folder / name):
        raise InputError(f"{folder} holds {kind}; choose another folder")


def remove(folder: Path, names: Iterable[str]) -> None:
    """Deletes those of `names` that are ours."""
    for path in (folder / name for name in names):
        if is_ours(path):
            storage.delete(path)


@contextlib.contextmanager
def locked(folder: Path | None, name: str = "run") -> Iterator[None]:
    """Locks `folder`, if there is one. The system lets go however the process ends."""
    import filelock

    if folder is None:
        yield
        return
    lock = filelock.FileLock(folder / f".{name}.lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(
            f"another run is writing to {folder}; wait for it to end, or choose another folder"
        ) from None
    except OSError as error:
        raise storage.cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()
