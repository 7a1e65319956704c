"""The size of the cache, its limit, and clearing it.

The features that were used longest ago go first. A run that reads tokens from the cache holds a
lease, and nothing that was used since the oldest lease began is deleted.
"""

import contextlib
import math
import os
import re
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from causal_jax._internal import storage
from causal_jax.errors import InputError, StorageError

DEFAULT_LIMIT = 20
"""In gigabytes, of the features."""
PARTS = {
    "features": r"[0-9a-f]{16}",
    "archives": r"[0-9a-f]{16}",
    "merged": r"[0-9a-f]{16}",
    "screened": r"[0-9a-f]{16}\.npz",
    "phrases": r"[0-9a-f]{16}\.npz",
    "compiled": r".+-[0-9a-f]{64}-(cache|atime)",
}
"""The folders that can be made again with no download, and the names that we give their entries."""


def limit() -> float:
    """In bytes, from `$CAUSAL_JAX_CACHE_GB`."""
    text = os.environ.get("CAUSAL_JAX_CACHE_GB") or str(DEFAULT_LIMIT)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return 1e9 * float(text)
    raise InputError(
        f"CAUSAL_JAX_CACHE_GB is {text!r}; set it to a number of gigabytes, such as 20"
    )


def can_be_written() -> bool:
    """False on a read-only disk, as in many a container."""
    with contextlib.suppress(OSError):
        (folder := storage.cache_folder() / "features").mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)
    return False


def sizes() -> dict[str, int]:
    """The bytes in each of the `PARTS`."""
    return {part: sum(map(_size, _entries(part))) for part in PARTS}


def clear() -> None:
    """Empties the `PARTS`. Whatever else is in the cache's folder stays."""
    if _oldest_lease() < math.inf:
        raise StorageError("a run is using the cache; wait for it to end, and clear it then")
    for part in PARTS:
        for entry in _entries(part):
            storage.delete(entry)


def lease(holder: object) -> None:
    """Keeps the features that are used from now on, for as long as `holder` lives."""
    import filelock

    name = storage.cache_folder() / "leases" / uuid.uuid4().hex
    with contextlib.suppress(OSError):  # Nothing is deleted from a cache that can't be written.
        name.parent.mkdir(parents=True, exist_ok=True)
        (lock := filelock.FileLock(name.with_suffix(".lock"), thread_local=False)).acquire()
        name.touch()
        weakref.finalize(holder, lock.release)


def used(shard: Path) -> None:
    """Moves a shard of features to the back of the queue."""
    with contextlib.suppress(OSError):
        os.utime(shard)


def kept(
    file: Path, names: Sequence[str], make: Callable[[], Sequence[Any]], *, reuse: bool = True
) -> Sequence[Any]:
    """The arrays of these `names` in `file`, or else those that `make` gives, which are put there.

    A file that is damaged, or that can't be written, costs only time.
    """
    if reuse:
        with contextlib.suppress(InputError), storage.opened_arrays(file) as held:
            used(file)
            return [held[name] for name in names]
    made = make()
    with contextlib.suppress(StorageError):
        storage.write_arrays(file, dict(zip(names, made, strict=True)))
    return made


def trim() -> None:
    """Deletes shards of features, with their tokens, until the rest are within the limit."""
    most, oldest_lease = limit(), _oldest_lease()
    with contextlib.suppress(OSError):  # Another run is trimming too.
        files = {path: path.stat() for folder in _entries("features") for path in folder.glob("*")}
        excess = sum(stat.st_size for stat in files.values()) - most
        shards = [path for path in files if path.suffix == ".npz"] if excess > 0 else []
        for last_used, shard in sorted((files[shard].st_mtime, shard) for shard in shards):
            if excess <= 0 or last_used >= oldest_lease:
                return
            for file in (shard, shard.with_suffix(".tokens")):
                excess -= _size(file)
                file.unlink(missing_ok=True)


def _oldest_lease() -> float:
    """When it began. The leases of runs that have ended are removed."""
    import filelock

    oldest = math.inf
    for name in (storage.cache_folder() / "leases").glob("[0-9a-f]" * 32):
        with contextlib.suppress(OSError):
            try:
                with filelock.FileLock(name.with_suffix(".lock"), timeout=0):
                    name.unlink()
                name.with_suffix(".lock").unlink()
            except filelock.Timeout:
                oldest = min(oldest, name.stat().st_mtime)
    return oldest


def _entries(part: str) -> Iterator[Path]:
    everything = (storage.cache_folder() / part).glob("*")
    return (entry for entry in everything if re.fullmatch(PARTS[part], entry.name))


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())
