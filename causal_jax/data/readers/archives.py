"""Zip and tar archives, unpacked once into the cache, within limits and never outside it."""

import contextlib
import lzma
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from causal_jax._internal import progress, storage
from causal_jax.data.readers import files
from causal_jax.errors import InputError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_BYTES = 32 * 2**30
MAX_ENTRIES = 2_000_000
MAX_GROWTH = 100
"""An archive may unpack to this many times its size, or to `ALWAYS_ALLOWED` if that is more."""
ALWAYS_ALLOWED = 256 * 2**20

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_UTF8_NAME = 0x800

Member = tuple[str, int, IO[bytes] | None]
"""A file's name, its size, and its content, or None for what is no file and links to none."""


def unpack(archive: Path) -> Path:
    """The folder that holds the archive's contents. It is reused while both are unchanged."""
    key = storage.checksum(archive)[:16]
    stem = re.sub(r"(\.tar)?\.\w+$", "", archive.name, flags=re.IGNORECASE).strip(".")
    folder = storage.cache_folder() / "archives" / key / (stem or "data")
    if _seal_of(folder).is_file():
        return folder
    progress.note(f"Unpacking {archive.name}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
            (staged := Path(scratch) / folder.name).mkdir()
            _write(archive, staged)
            if not _seal_of(folder).is_file():  # Another process may have finished first.
                folder.with_name(_seal_of(staged).name).touch()
                storage.delete(folder)
                staged.rename(folder)
    except (FileExistsError, NotADirectoryError) as error:
        raise _refusal(archive, f"holds two things named {Path(error.filename).name!r}") from error
    except RuntimeError as error:  # It needs a password or a codec.
        raise _refusal(archive, f"can't be unpacked here ({error})") from error
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):
            raise storage.cannot_write(folder, error) from error
        raise storage.damaged(archive, "a zip or tar archive") from error
    return folder


def _seal_of(folder: Path) -> Path:
    """An empty file that is named after all that `folder` holds, and made once that is whole."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    held = [(str(path.relative_to(folder)), zlib.crc32(path.read_bytes())) for path in files]
    return folder.with_name(f".{storage.fingerprint([folder.is_dir(), held])}.seal")


def _write(archive: Path, folder: Path) -> None:
    """Only plain files are written, so no later name can be led outside by a link."""
    limit, total = min(MAX_BYTES, max(ALWAYS_ALLOWED, MAX_GROWTH * archive.stat().st_size)), 0
    with archive.open("rb") as file:
        entries = _of_zip if file.read(2) == b"PK" and zipfile.is_zipfile(file) else _of_tar
    for number, (name, size, content) in enumerate(entries(archive)):
        if (total := total + size) > limit:
            raise _refusal(archive, f"unpacks to more than {limit >> 20:,} MiB, its limit")
        if number >= MAX_ENTRIES:
            raise _refusal(archive, f"has more than {MAX_ENTRIES:,} entries, which is the limit")
        route = tuple(step for step in re.split(r"[/\\]", name) if step not in ("", "."))
        if re.search(r"^[/\\]|(^|[/\\])[A-Za-z]:", name) or ".." in route:
            raise _refusal(archive, f"holds {name!r}, which leads outside the archive's folder")
        files.refuse_depth(route, archive)
        if route and not name.endswith("\\") and not any(map(files.is_clutter, route)):
            if content is None:
                raise _refusal(
                    archive, f"holds {name!r}, which is no file, nor a link to one in it"
                )
            folder.joinpath(*route).parent.mkdir(parents=True, exist_ok=True)
            with folder.joinpath(*route).open("xb") as copy:
                shutil.copyfileobj(content, copy)


def _of_zip(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in (info for info in zipped.infolist() if not info.is_dir()):
            name, is_link = info.filename, stat.S_ISLNK(info.external_attr >> 16)
            if not info.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so.
                with contextlib.suppress(UnicodeError):
                    name = name.encode("cp437").decode("utf-8")
            with zipped.open(info) as content:
                yield name, info.file_size, None if is_link else content


def _of_tar(archive: Path) -> Iterator[Member]:
    """A link to another of its files reads as that file."""
    with tarfile.open(archive) as tar:
        for info in (info for info in tar if not info.isdir()):
            try:
                content = tar.extractfile(info)
            except (KeyError, RecursionError):  # The link leads nowhere, or in a circle.
                content = None
            yield info.name, content.raw.size if content else 0, content  # type: ignore[attr-defined]
        # tarfile takes a cut or a damaged header for the end. A true end is a block of zeros.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError
        tar.fileobj.read(2**20)  # A compressed stream is verified when its end is read.


def _refusal(archive: Path, reason: str) -> InputError:
    return InputError(
        f"{archive} {reason}; if you trust it, unpack it yourself and give the folder"
    )
