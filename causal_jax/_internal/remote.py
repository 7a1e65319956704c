"""Folders in Cloud Storage, through fsspec.

Everything else in the package reads and writes local files. So an address is given a copy on this
machine, which is brought up to date when the address is named. Each file that we then finish or
delete there is at once uploaded to, or deleted from, the bucket.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from causal_jax.errors import InputError, StorageError

_ADDRESS = re.compile(r"(gs|gcs|memory):/+(.+)")
"""A `Path` made of an address keeps only one of its slashes."""
_VERSIONS = ".versions.json"


class Mirror:
    """The local copies of all addresses, under `root/<scheme>/<bucket>/`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def pull(self, address: str) -> Path:
        """The local copy of a file or folder. It does not exist if the address doesn't."""
        scheme, rest = address.split("://")
        if ".." in rest.split("/"):
            raise InputError(f"{address} holds '..'; write the address out in full")
        local = self.root / scheme / rest
        with _opened(address) as (files, start):
            files.invalidate_cache()
            listing = files.find(start, detail=True) if files.exists(start) else {}
            inside = {name: Path(os.path.relpath(name, start)) for name in listing}
            found = {
                local / inside[name]: (name, _version(about))
                for name, about in listing.items()
                if not name.endswith("/") and ".." not in inside[name].parts
            }
            ledger = self.root / _VERSIONS
            known = json.loads(ledger.read_bytes()) if ledger.is_file() else {}
            for path in [local, *local.rglob("*")]:
                if path.is_file() and path not in found and not path.name.startswith("."):
                    path.unlink()
            stale = [p for p, (_, v) in found.items() if known.get(str(p)) != v or not p.is_file()]
            for folder in {path.parent for path in stale}:
                folder.mkdir(parents=True, exist_ok=True)
            if stale:
                sources = [found[path][0] for path in stale]
                files.get(sources, list(map(str, stale)))
                scratch = ledger.with_suffix(f".{os.getpid()}")
                scratch.write_text(json.dumps(known | {str(p): found[p][1] for p in stale}))
                scratch.replace(ledger)
        return local

    def address_of(self, path: Path) -> str | None:
        """What `path` is the copy of, if it is one."""
        if not path.is_relative_to(self.root):
            return None
        scheme, *rest = path.relative_to(self.root).parts
        return f"{scheme}://{'/'.join(rest)}"

    def push(self, path: Path) -> None:
        """Uploads a file or a folder, if it is a copy."""
        for file in (path, *path.rglob("*")) if self.address_of(path) else ():
            if file.is_file():
                with _opened(str(self.address_of(file))) as (files, target):
                    files.put_file(str(file), target)

    def delete(self, path: Path) -> None:
        """Deletes what `path` is the copy of."""
        if address := self.address_of(path):
            with _opened(address) as (files, target), contextlib.suppress(FileNotFoundError):
                for name in files.find(target):  # `rm` would read run[1] as a pattern.
                    files.rm_file(name)


def address(place: object) -> str | None:
    """`place` in its usual spelling, if it is an address.

    >>> address(Path("gs://bucket/runs/")), address("runs")
    ('gs://bucket/runs', None)
    """
    match = _ADDRESS.fullmatch(str(place))
    return match and f"{match[1]}://{match[2].rstrip('/')}"


def _version(about: dict[str, Any]) -> str:
    return str([about.get(key) for key in ("size", "generation", "created")])


@contextlib.contextmanager
def _opened(address: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    # An emulator needs no credentials, and gcsfs would otherwise go looking for some.
    emulated = address.startswith("g") and "STORAGE_EMULATOR_HOST" in os.environ
    try:
        yield fsspec.url_to_fs(address, **({"token": "anon"} if emulated else {}))
    except ImportError as error:
        raise InputError(f"{address} needs `pip install '.[gcs]'` in the checkout") from error
    except Exception as error:  # Each file system raises its own HTTP and credential errors.
        raise StorageError(
            f"can't reach {address} ({error}); check the bucket's name, and that this machine's "
            "account may read and write it. Then run the same command again"
        ) from error
