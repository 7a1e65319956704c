"""Zip and tar archives, unpacked once into the cache, within limits and never outside it."""

import contextlib
import lzma
import posixpath
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from causal_jax._internal import progress, storage
from causal_jax.data.readers import files
from causal_jax.data.readers.files import Route
from causal_jax.errors import InputError

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
MAX_BYTES = 32 * 2**30
MAX_ENTRIES = 2_000_000
MAX_GROWTH = 100
"""An archive may unpack to this many times its size, or to `ALWAYS_ALLOWED` if that is more."""
ALWAYS_ALLOWED = 256 * 2**20

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_UTF8_NAME = 0x800


def unpack(archive: Path) -> Path:
    """The folder that holds the archive's contents. It is reused while both are unchanged."""
    key = storage.checksum(archive)[:16]
    stem = re.sub(r"(\.tar)?\.\w+$", "", archive.name, flags=re.IGNORECASE).strip(".")
    folder = storage.cache_folder() / "archives" / key / (stem or "data")
    if _seal_of(folder).is_file():
        return folder
    with archive.open("rb") as file:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
                _Unpacker(archive, staged := Path(scratch) / folder.name).run(file)
                if not _seal_of(folder).is_file():  # Another process may have finished first.
                    folder.with_name(_seal_of(staged).name).touch()
                    storage.delete(folder)
                    staged.rename(folder)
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


class _Unpacker:
    """Admits each entry before the standard library writes it. A link becomes a copy."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self.archive, self.folder = archive, folder
        self.limit = min(MAX_BYTES, max(ALWAYS_ALLOWED, MAX_GROWTH * archive.stat().st_size))
        self.size = self.entries = 0
        self.names: set[str] = set()
        self.links: dict[Path, Path] = {}

    def run(self, file: IO[bytes]) -> None:
        self.folder.mkdir()
        progress.note(f"Unpacking {self.archive.name}")
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        file.seek(0)
        try:
            self._unzip(file) if is_zip else self._untar(file)
            self._copy_links()
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise self._refusal(f"holds two things named {Path(error.filename).name!r}") from error
        except (RuntimeError, tarfile.FilterError) as error:  # A password, a codec or a device.
            raise self._refusal(f"can't be unpacked here ({error})") from error

    def _unzip(self, file: IO[bytes]) -> None:
        """A zip is checked whole before anything is written."""
        with zipfile.ZipFile(file) as zipped:
            wanted = []
            for info in zipped.infolist():
                name, target = info.filename, None
                if not info.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so.
                    with contextlib.suppress(UnicodeError):
                        name = name.encode("cp437").decode("utf-8")
                if stat.S_ISLNK(info.external_attr >> 16):
                    with zipped.open(info) as link:
                        target = _beside(name, link.read(4096).decode(errors="replace"))
                if admitted := self._admit(name, info.file_size, target):
                    info.filename = admitted
                    wanted.append(info)
            zipped.extractall(self.folder, wanted)

    def _untar(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
            for info in tar:
                target = _beside(info.name, info.linkname) if info.issym() else info.linkname
                if info.isdev():
                    raise self._refusal(f"holds {info.name!r}, which is not a file or a folder")
                if name := self._admit(info.name + "/" * info.isdir(), info.size, target or None):
                    info.name = name
                    tar.extract(info, self.folder, set_attrs=False)
            # tarfile takes a cut or a damaged header for the end. A true end is a block of zeros.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError
            tar.fileobj.read(2**20)  # A compressed stream is verified when its end is read.

    def _admit(self, name: str, size: int, target: str | None = None) -> str | None:
        """The name to write an entry under, or None for clutter and links."""
        self.size += size
        self.entries += 1
        if self.size > self.limit:
            raise self._refusal(
                f"unpacks to more than {self.limit >> 20:,} MiB, the limit for its size"
            )
        if self.entries > MAX_ENTRIES:
            raise self._refusal(f"has more than {MAX_ENTRIES:,} entries, which is the limit")
        route = self._route(name, f"holds {name!r}")
        files.refuse_depth(route, self.archive)
        if not route or any(map(files.is_clutter, route)):
            return None
        if target is not None:
            source = self._route(target, f"holds the link {name!r}")
            self.links[self.folder.joinpath(*route)] = self.folder.joinpath(*source)
            return None
        if name.endswith(("/", "\\")):
            return "/".join(route) + "/"
        if (clean := "/".join(route)) in self.names:
            raise self._refusal(f"holds two things named {name!r}")
        self.names.add(clean)
        return clean

    def _route(self, name: str, subject: str) -> Route:
        path = name.replace("\\", "/")
        route = tuple(step for step in path.split("/") if step not in ("", "."))
        if path.startswith("/") or ".." in route or any(re.match("[A-Za-z]:", s) for s in route):
            raise InputError(
                f"{self.archive} {subject}, which leads outside the archive's folder; "
                "pack it again with relative paths and no links to other places"
            )
        return route

    def _copy_links(self) -> None:
        """Copies a link only when no other is still to appear at or below its target."""
        while self.links:
            waiting = {place for link in self.links for place in (link, *link.parents)}
            ready = [link for link, t in self.links.items() if t not in waiting and t.exists()]
            if not ready:
                name = next(iter(self.links)).relative_to(self.folder).as_posix()
                raise self._refusal(f"holds the link {name!r}, which leads nowhere or in a circle")
            for link in ready:
                target = self.links.pop(link)
                for source in filter(Path.is_file, [target, *target.rglob("*")]):
                    copy = link / source.relative_to(target)
                    self._admit(copy.relative_to(self.folder).as_posix(), source.stat().st_size)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, copy)

    def _refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.archive} {reason}; if you trust it, unpack it yourself and give the folder"
        )


def _beside(link: str, target: str) -> str:
    """The path from the top of the archive to the target of a symbolic link."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
