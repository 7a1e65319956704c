"""Finding image files among the clutter that operating systems and tools leave."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path, PurePath

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data.decoding import FORMATS
from causal_jax.errors import InputError

EXTENSIONS = tuple(extension for family in FORMATS.values() for extension in family)
MAX_DEPTH = 100
CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}

Route = tuple[str, ...]
"""The names that lead from a folder to something inside it."""


def is_image(name: str) -> bool:
    """Whether a file of this name is taken for an image."""
    return name.lower().endswith(EXTENSIONS) and not name.startswith(".")


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is never the user's data."""
    if name.startswith("."):
        return name.startswith("._") or not name.lower().endswith(EXTENSIONS)
    return name.lower() in CLUTTER or name.endswith(":Zone.Identifier")


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, without the clutter, in order of name."""
    try:
        with os.scandir(folder) as found:
            return sorted((e for e in found if not is_clutter(e.name)), key=lambda e: e.name)
    except OSError as error:
        raise InputError(f"can't list {folder}: {error.strerror}; check its permissions") from error


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Whether `entry` is a folder, or a link that leads to one."""
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


@dataclasses.dataclass
class Tree:
    """Everything under a folder."""

    root: Path
    images: list[Route] = dataclasses.field(default_factory=list)
    others: list[Route] = dataclasses.field(default_factory=list)
    folders: list[Route] = dataclasses.field(default_factory=list)

    def inside(self, name: str) -> "Tree":
        """The tree of one subfolder."""
        kinds = (self.images, self.others, self.folders)
        below = ([r[1:] for r in routes if r[0] == name and len(r) > 1] for routes in kinds)
        return Tree(self.root / name, *below)

    def without(self, path: Path) -> "Tree":
        """The tree with one file or folder left out."""
        gone = path.relative_to(self.root).parts
        kinds = (self.images, self.others, self.folders)
        return Tree(self.root, *([r for r in rs if r[: len(gone)] != gone] for rs in kinds))

    def named(self, *suffixes: str) -> list[Path]:
        """The files that are not images, and end in one of `suffixes`."""
        return [self.root.joinpath(*r) for r in self.others if r[-1].lower().endswith(suffixes)]


def walk(root: Path) -> Tree:
    """Lists `root` at every depth. Links are followed, unless they lead back to a parent."""
    tree = Tree(root)

    def visit(route: Route, parents: frozenset[Path]) -> None:
        refuse_depth(route, root)
        for entry in entries(root.joinpath(*route)):
            step = (*route, entry.name)
            if not is_folder(entry):
                (tree.images if is_image(entry.name) or _is_dicom(entry) else tree.others).append(
                    step
                )
            elif (real := Path(entry.path).resolve()) in parents:
                warn(f"skipped {entry.path}, a link to a folder that contains it")
            else:
                tree.folders.append(step)
                visit(step, parents | {real})

    visit((), frozenset({root.resolve(), *root.resolve().parents}))
    return tree


def innermost(folder: Path) -> Path:
    """Steps inside for as long as a folder holds just one other."""
    for _ in range(MAX_DEPTH):
        inside = [entry for entry in entries(folder) if is_folder(entry)]
        if len(inside) != 1 or inside[0].is_symlink():
            break
        folder = Path(inside[0].path)
    return folder


def refuse_depth(route: Route, source: Path) -> None:
    if len(route) > MAX_DEPTH:
        raise InputError(
            f"{source} has folders nested more than {MAX_DEPTH} deep, which is the limit; move "
            "the images nearer the top"
        )


def _is_dicom(entry: os.DirEntry[str]) -> bool:
    """Scanners give their files any extension, or none."""
    if entry.name.upper() == "DICOMDIR" or entry.name.endswith((".json", ".cls", ".txt", ".xml")):
        return False
    try:
        return entry.is_file() and _start(entry.path)[128:] == b"DICM"
    except OSError:
        return False


def _start(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(132)


def warn_skipped(routes: list[Route], noun: str, why: str) -> None:
    """One warning for all that is left out for the same reason."""
    if routes:
        warn(f"skipped {count(len(routes), noun)} {why}: {some(map('/'.join, routes))}")


def warn_not_images(routes: list[Route]) -> None:
    """Reports files that are left out for their names."""
    kinds = sorted({PurePath(route[-1]).suffix.lower() or "no extension" for route in routes})
    warn_skipped(routes, "file", f"with a hidden name or in no known image format ({some(kinds)})")


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """Expands files and folders into image files, in a fixed order and once each.

    A file that is named outright is kept whatever its extension, unless it is clutter.
    """
    paths = [storage.as_path(path) for path in paths]
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            tree = walk(path)
            warn_not_images(tree.others)
            found += (path.joinpath(*route) for route in tree.images)
        elif not path.exists():
            raise InputError(f"{path} does not exist; give image files or folders of them")
        elif not is_clutter(path.name):
            found.append(path)
    if not found:
        raise InputError(f"found no images in {some(paths)}; looked for {' '.join(EXTENSIONS)}")
    return list(dict.fromkeys(found))
