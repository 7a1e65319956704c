"""The list of the files that we wrote into a folder, each with its checksum.

It is the only thing that makes a file ours. One that was changed since belongs to the user.
"""

import contextlib
from pathlib import Path
from typing import NamedTuple, Self

from causal_jax._internal import storage
from causal_jax._internal.layout import LABELS

HOME = ".causal-jax"
"""The hidden folder that holds the manifest, and files that are still being written."""
FORMAT_VERSION = 1


class FileVersion(NamedTuple):
    """One content of a file, and the fingerprint of the `request` that it answers."""

    sha256: str
    request: str | None = None


class Manifest(NamedTuple):
    """`files` are named from the `folder`. One has two entries while it is being replaced."""

    folder: Path
    files: dict[str, list[FileVersion]]

    @classmethod
    def of(cls, folder: Path) -> Self:
        """A folder with no manifest, or with a damaged one, holds nothing of ours.

        The folder of each of many labels may have one too, whose files are the whole run's.
        """
        files: dict[str, list[FileVersion]] = {}
        for home in (folder, *folder.glob(f"{LABELS}/*")):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                listed = storage.read_json(place(home), newest=FORMAT_VERSION)["files"]
                for name, own in listed.items():
                    name = (home / name).relative_to(folder).as_posix()
                    versions = [*files.get(name, ()), *(FileVersion(**each) for each in own)]
                    files[name] = list(dict.fromkeys(versions))
        return cls(folder, files)

    def entry(self, name: str) -> FileVersion | None:
        """The one that the file matches today, if it is ours."""
        path = self.folder / name
        if name not in self.files or not path.is_file() or path.is_symlink():
            return None
        found = storage.checksum(path)
        return next((entry for entry in self.files[name] if entry.sha256 == found), None)

    def save(self) -> None:
        listed = {name: [e._asdict() for e in entries] for name, entries in self.files.items()}
        storage.write_json(place(self.folder), {"format_version": FORMAT_VERSION, "files": listed})


def place(folder: Path) -> Path:
    return folder / HOME / "manifest.json"
