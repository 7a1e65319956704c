"""Writing into a folder that may also hold a user's own files.

Files that belong together are written out of sight, and then take the place of the old ones all at
once. So a full disk leaves the old run whole. Only what the manifest lists is ever deleted.
"""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from causal_jax._internal import storage, unlisted_runs
from causal_jax._internal.layout import MODEL, SUMMARY
from causal_jax._internal.manifest import HOME, FileVersion, Manifest, place
from causal_jax._internal.unlisted_runs import Owner
from causal_jax._internal.wording import some, warn
from causal_jax.errors import InputError, StorageError


def refuse_strangers(folder: Path, names: Iterable[str]) -> None:
    """Stops if writing `names` into `folder` would replace anything that is not ours."""
    storage.refresh(place(folder))
    manifest, paths = Manifest.of(folder), {name: folder / name for name in names}
    strangers = {path for name, path in paths.items() if _owner(manifest, name) == Owner.USER}
    strangers |= {p.parent for p in paths.values() if p.parent != folder and p.parent.is_file()}
    if strangers:
        them, were = ("them", "they were") if len(strangers) > 1 else ("it", "it was")
        raise InputError(
            f"{some(map(storage.shown, sorted(strangers)))} would be replaced, and causal-jax did "
            f"not write {them}, or {were} changed since; choose another place, or move your "
            "files. --overwrite replaces only our own"
        )


def refuse_finished(folder: Path, names: Iterable[str], overwrite: bool) -> None:
    """Keeps finished work from being lost by a slip."""
    for path in (folder / name for name in names):
        if path.exists() and not overwrite:
            raise InputError(
                f"{storage.shown(path)} already exists; choose another place, or pass --overwrite "
                "(overwrite=True in Python) to replace it"
            )


def refuse_other_kind(folder: Path, name: str, kind: str) -> None:
    """Stops if `folder` holds `name`, the mark of a run that would share its report with ours."""
    if unlisted_runs.reads_like_ours(folder / name):
        raise InputError(f"{storage.shown(folder)} holds {kind}; choose another folder")


def answers(folder: Path, name: str, request: str | None) -> bool:
    """Whether the file is as we wrote it, and for this very request."""
    storage.refresh(place(folder))
    entry = Manifest.of(folder).entry(name)
    return entry is not None and request is not None and entry.request == request


def write(folder: Path, files: Mapping[str, str | bytes], outdated: Sequence[str] = ()) -> None:
    """`writing`, for contents that are at hand."""
    with writing(folder, outdated) as draft:
        for name, content in files.items():
            with storage.replacing(draft / name) as scratch:
                scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def writing(
    folder: Path, outdated: Sequence[str] = (), request: str | None = None
) -> Iterator[Path]:
    """Yields an empty folder, whose files move into `folder` only if the block finishes.

    Ours among the `outdated` names are deleted then. A file in the way that is not ours is renamed.
    """
    try:
        (folder / HOME).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(storage.PARTIAL, ".", folder / HOME) as draft:
            yield Path(draft)
            with locked(folder / HOME, "manifest", wait=True):
                _commit(Path(draft), Manifest.of(folder), outdated, request)
    except OSError as error:
        if error.errno is None:
            raise
        raise storage.cannot_write(folder, error) from error


def _commit(draft: Path, manifest: Manifest, outdated: Sequence[str], request: str | None) -> None:
    """The old summary goes first and the new one comes last, so no moment mixes two runs."""
    folder, files = manifest
    drafts = {p.relative_to(draft).as_posix(): p for p in sorted(draft.rglob("*")) if p.is_file()}
    fresh = {name: [FileVersion(storage.checksum(path), request)] for name, path in drafts.items()}
    owners = {name: _owner(manifest, name) for name in (*outdated, *drafts)}
    Manifest(folder, files | {name: fresh[name] + files.get(name, []) for name in fresh}).save()
    for name, owner in sorted(owners.items(), key=lambda pair: pair[0] != SUMMARY):
        if owner == Owner.PROBABLY_US or (owner == Owner.USER and name in drafts):
            _set_aside(folder / name)
        elif owner == Owner.US and (name not in drafts or name == SUMMARY):
            storage.delete(folder / name)
    for name in sorted(drafts, key=lambda name: (name == SUMMARY, name != MODEL)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        storage.mirror().push(drafts[name].replace(folder / name))
    kept = {name: entries for name, entries in files.items() if name not in owners}
    with contextlib.suppress(StorageError):  # The manifest above is true too, only longer.
        Manifest(folder, kept | fresh).save()


def _owner(manifest: Manifest, name: str) -> Owner | None:
    """None if there is no such file."""
    if not os.path.lexists(manifest.folder / name):
        return None
    if name in manifest.files:
        return Owner.US if manifest.entry(name) else Owner.USER
    return unlisted_runs.owner(manifest, name)


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not _is_taken(name))
    storage.mirror().push(path.rename(aside))
    storage.delete(path)
    warn(f"{storage.shown(path)} may hold your own changes, so it is kept as {aside.name}")


def _is_taken(path: Path) -> bool:
    storage.refresh(path)
    return os.path.lexists(path)


def sweep_up(folder: Path) -> None:
    """Deletes the drafts that a killed run left. Call it only while no other run can write."""
    for draft in (folder / HOME).glob(f".*{storage.PARTIAL}"):
        storage.delete(draft)


@contextlib.contextmanager
def locked(folder: Path | None, name: str = "run", *, wait: bool = False) -> Iterator[None]:
    """Locks `folder`, if there is one. The system lets go however the process ends."""
    import filelock

    if folder is None:
        yield
        return
    lock = filelock.FileLock(folder / f".{name}.lock", timeout=-1 if wait else 0)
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
