"""Finding image files among the clutter that operating systems and tools leave."""

import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePath

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data.decoding import FORMATS
from causal_jax.data.images import Images
from causal_jax.errors import InputError

EXTENSIONS = tuple(extension for family in FORMATS.values() for extension in family)
VOLUMES = {"NIfTI": r"nii", "NRRD": r"nrrd|nhdr", "MetaImage": r"mh[ad]", "MGH": r"mg[hz]"}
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

    def without(self, *paths: Path) -> "Tree":
        """The tree with some files or folders left out."""
        gone = [path.relative_to(self.root).parts for path in paths]
        kinds = (self.images, self.others, self.folders)
        return Tree(self.root, *([r for r in rs if not is_within(r, gone)] for rs in kinds))

    def listing(self, routes: Sequence[Route]) -> tuple[Images, list[str]]:
        """These files, and their paths."""
        return Images([self.root.joinpath(*route) for route in routes]), [*map("/".join, routes)]

    def named(self, *suffixes: str) -> list[Path]:
        """The files that are not images, and end in one of `suffixes`."""
        return [self.root.joinpath(*r) for r in self.others if r[-1].lower().endswith(suffixes)]


def is_within(route: Route, places: Collection[Route]) -> bool:
    return any(route[:depth] in places for depth in range(1, len(route) + 1))


def tree_of(paths: Sequence[str]) -> Tree:
    """Some files, as if the folder that has them all held nothing else."""
    found = [path.absolute() for path in find_images(paths)]
    root = Path(os.path.commonpath([path.parent for path in found]))
    return Tree(root, [path.relative_to(root).parts for path in found])


def walk(root: Path) -> Tree:
    """Lists `root` at every depth. Links are followed, unless they lead back to a parent."""
    tree = Tree(root)

    def visit(route: Route, parents: frozenset[Path]) -> None:
        refuse_depth(route, root)
        for entry in entries(root.joinpath(*route)):
            step = (*route, entry.name)
            if not os.path.isdir(entry):  # noqa: PTH112 (It never raises.)
                kind = tree.images if is_image(entry.name) or _is_dicom(entry) else tree.others
                kind.append(step)
            elif (real := Path(entry.path).resolve()) in parents:
                warn(f"skipped {entry.path}, a link to a folder that contains it")
            else:
                tree.folders.append(step)
                visit(step, parents | {real})

    visit((), frozenset({root.resolve(), *root.resolve().parents}))
    if not tree.images:
        refuse_volumes(map("/".join, tree.others), root)
    return tree


def refuse_volumes(names: Iterable[str], source: object) -> None:
    """Says what they are, if any of these files is a 3D scan."""
    for name, (kind, ending) in itertools.product(names, VOLUMES.items()):
        if re.search(rf"\.({ending})(\.gz)?$", name, re.IGNORECASE):
            raise InputError(
                f"{source} has {kind} volumes, such as {name}, and only 2D images are read; save "
                "the slices that show the class as PNG or TIFF (nibabel and SimpleITK read "
                "volumes), and list them in a table with the columns path, label and patient_id"
            )


def innermost(folder: Path) -> Path:
    """Steps inside for as long as a folder holds just one other."""
    for _ in range(MAX_DEPTH):
        inside = [entry for entry in entries(folder) if os.path.isdir(entry)]  # noqa: PTH112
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
        if not entry.is_file():
            return False
        with Path(entry).open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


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
    refuse_volumes(map(str, paths), "the data")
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
        raise no_images_in(some(paths))
    return list(dict.fromkeys(found))


def no_images_in(place: object) -> InputError:
    return InputError(f"found no images in {place}; looked for {' '.join(EXTENSIONS)}")
