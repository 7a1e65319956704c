"""Finding the image files that don't decode, before the long work starts."""

import contextlib
import os
from pathlib import Path

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data import images as decoding
from causal_jax.data.images import Encoded, Images, UnreadableImage
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError, StorageError


def screen(data: Dataset, *, skip_unreadable: bool = False) -> Dataset:
    """Checks that every image file decodes, and lists all that don't at once.

    With `skip_unreadable` they are left out, with a warning. Features and arrays pass unchanged.
    """
    if not isinstance(data.inputs, Images) or not (bad := unreadable(data.inputs)):
        return data
    listing = "".join(f"\n  {data.name_of(row)}: {reason}" for row, reason in bad.items())
    summary = f"{len(bad)} of {count(len(data), 'image')}"
    if not skip_unreadable:
        raise refusal(summary, listing)
    kept = data.take(np.delete(np.arange(len(data)), list(bad)))
    if emptied := np.setdiff1d(data.domains, kept.domains).tolist():
        names = some(data.domain_names[domain] for domain in emptied)
        raise InputError(f"no image can be read in {names}; replace these files:{listing}")
    warn(f"skipped {summary} as unreadable:{listing}")
    return kept


def refusal(summary: str, listing: str) -> InputError:
    """The error for unreadable images that the user did not ask to skip."""
    return InputError(
        f"can't read {summary}; replace or remove them, or pass --skip-unreadable "
        f"(skip_unreadable=True in Python):{listing}"
    )


def unreadable(images: Images) -> dict[int, str]:
    """The rows that don't decode, and why. A good file is not decoded again until it changes."""
    if not len(images):
        return {}
    stamps = [_stamp(file) for file in images.files]
    ledger = _ledger(images.files[0])
    good = _read_ledger(ledger)
    rows = [row for row, stamp in enumerate(stamps) if stamp not in good]
    faults = images.take(rows).map(_fault, "Checking images")
    bad = {row: fault for row, fault in zip(rows, faults, strict=True) if fault}
    if passed := {stamp for row in rows if row not in bad and (stamp := stamps[row])}:
        with contextlib.suppress(StorageError):  # Without a cache, the next check is only slower.
            storage.write_text(ledger, "\n".join(good | passed))
    return bad


def _fault(file: Encoded) -> str | None:
    try:
        decoding.decode(file)
    except UnreadableImage as error:
        return error.reason
    return None


def _stamp(file: Encoded) -> str | None:
    """Changes when the file does."""
    if not isinstance(file, os.PathLike):
        digest = decoding.digest_if_readable(file)
        return digest and digest[:16]
    path = Path(file).absolute()
    try:
        status = path.stat()
    except OSError:
        return None
    return storage.fingerprint([str(path), status.st_size, status.st_mtime_ns])


def _ledger(first: Encoded) -> Path:
    """The file of good stamps. Each dataset has its own, so that none grows without bound."""
    folder = str(Path(first).absolute().parent) if isinstance(first, os.PathLike) else str(first)
    key = storage.fingerprint([folder, decoding.DECODING_VERSION, decoding.MAX_PIXELS])
    return storage.cache_folder() / "screened" / f"{key}.txt"


def _read_ledger(ledger: Path) -> set[str]:
    try:
        return set(ledger.read_text("ascii", "replace").split())
    except OSError:
        return set()
