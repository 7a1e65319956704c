"""Writing files so that a crash or a full disk never leaves half of one, and versioning them."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from causal_jax._internal import remote
from causal_jax.errors import InputError, StorageError

PARTIAL = ".partial"
"""The end of the name of a file or folder that is still being written."""


def as_path(place: str | os.PathLike) -> Path:
    """A place that a user named. `~` is the home folder, and `gs://…` gets a local copy."""
    address = remote.address(place)
    return mirror().pull(address) if address else Path(place).expanduser()


def shown(path: Path) -> str:
    """What the user calls `path`."""
    return remote.address(path) or mirror().address_of(path) or str(path)


def cache_folder() -> Path:
    """Where downloads, features and compilations are kept: `$CAUSAL_JAX_CACHE` if it is local."""
    import platformdirs

    chosen = os.environ.get("CAUSAL_JAX_CACHE")
    local = chosen if chosen and not remote.address(chosen) else None
    return Path(local or platformdirs.user_cache_dir("causal-jax")).expanduser()


def lasting_cache(name: str) -> Path:
    """A folder of the cache that is worth keeping in the bucket, if `$CAUSAL_JAX_CACHE` is one."""
    address = remote.address(os.environ.get("CAUSAL_JAX_CACHE"))
    return as_path(f"{address}/{name}") if address else cache_folder() / name


def mirror() -> remote.Mirror:
    return remote.Mirror(cache_folder().absolute() / "remote")


def refresh(path: Path) -> None:
    """Fetches what other hosts have written to `path`, if it is the copy of an address."""
    if address := mirror().address_of(path):
        mirror().pull(address)


def delete(path: Path) -> None:
    """Removes a file or a folder of ours, if it is there."""
    mirror().delete(path)
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def cannot_write(path: Path, error: Exception) -> StorageError:
    """Explains a failed write."""
    path = _finally_at(path)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space" in str(error):
        return StorageError(
            f"the disk is full, so {path} was not written; finished work is kept. "
            "Free some space and run the same command again"
        )
    reason = getattr(error, "strerror", None) or error
    return StorageError(f"can't write {path}: {reason}; choose a folder that you can write to")


def _finally_at(path: Path) -> Path:
    """Where a file is meant to go, if it is in a draft of a run folder."""
    draft = next((folder for folder in path.parents if folder.match(f".*/.*{PARTIAL}")), None)
    return draft.parents[1] / path.relative_to(draft) if draft else path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block finishes."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise cannot_write(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
    if path == _finally_at(path):
        mirror().push(path)


def write_text(path: Path, text: str) -> None:
    """Replaces `path` with `text` in one step."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    """Replaces `path` with `content` as JSON in one step."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Replaces `path` with `arrays` as an `.npz` file in one step."""
    import numpy as np

    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


@contextlib.contextmanager
def opened_arrays(path: Path, kind: str = "a NumPy file") -> Iterator[Mapping[str, Any]]:
    """Yields the arrays of an `.npz` file, read on use. An `.npy` file has one, `features`."""
    import numpy as np

    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            yield {"features": loaded} if isinstance(loaded, np.ndarray) else loaded
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory; save fewer rows or features") from error
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror or error}") from error
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are unsafe to load; save names as "
                "np.asarray(names, dtype=str)"
            ) from error
        raise damaged(path, kind) from error


def damaged(path: Path, kind: str) -> InputError:
    """The error for a file that is not the `kind` of thing that its name promises."""
    with path.open("rb") as file:
        start = file.read(512).lstrip().lower()
    if start.startswith((b"<!doctype html", b"<html")):
        return InputError(f"{path} is a web page, not {kind}; download the file itself")
    if start.startswith(b"version https://git-lfs"):
        return InputError(f"{path} is a Git LFS pointer, not {kind}; run `git lfs pull`")
    return InputError(f"{path} is cut short, damaged, or not {kind}; save or download it again")


def read_json(path: Path, *, newest: int) -> dict[str, Any]:
    """Reads a versioned JSON file of ours."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); restore it or delete it") from error
    check_version(
        content.get("format_version") if isinstance(content, dict) else None, newest, path
    )
    return content


def check_version(version: object, newest: int, path: object) -> None:
    """Refuses a file that is not ours, or that a later release wrote."""
    if not isinstance(version, int):
        raise InputError(f"{path} has no format version, so causal-jax did not write it")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}; "
            "upgrade causal-jax"
        )


def fingerprint(content: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def digest(*arrays: Any) -> str:
    """The same for the contents of NumPy arrays."""
    return fingerprint([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
