"""Finding the files that a table or a list names, however it spells them."""

import collections
import functools
import os
import posixpath
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from causal_jax._internal.wording import count
from causal_jax.data.readers import files, names
from causal_jax.data.readers.files import is_image
from causal_jax.errors import InputError


def clean(path: str) -> str:
    r"""`path` with forward slashes and no needless steps.

    >>> clean(r".\photo\\dog\1.jpg ")
    'photo/dog/1.jpg'
    """
    return posixpath.normpath(path.strip().replace("\\", "/"))


def relative(paths: Sequence[str], folder: Path) -> list[str]:
    """`paths`, with the absolute ones made relative to `folder`."""
    return [
        Path(os.path.relpath(path, folder)).as_posix() if posixpath.isabs(path) else path
        for path in paths
    ]


class Finder:
    """Looks for the files that `source` lists under each of `roots`. If it is `searching`, it then
    looks anywhere below the first, for names that lack their folders or their extension."""

    def __init__(self, source: Path | str, roots: Sequence[Path], searching: bool = True) -> None:
        self.source, self.roots, self.searching = source, roots, searching

    @classmethod
    def beside(cls, table: Path) -> Self:
        home = table.absolute().parent
        return cls(table, [home, home / table.stem, home / "images", home.parent])

    def finds_most(self, paths: Sequence[str]) -> bool:
        """Whether `paths` are the names of images."""
        sample = _sample(paths)
        whole = self._best_root(sample)[1] if is_image(sample[0]) else 0
        found = whole or sum(bool(self._anywhere(path)) for path in sample)
        return 2 * found > len(sample) and 2 * len(set(paths)) > len(paths)

    def locate(self, paths: Sequence[str]) -> list[Path]:
        """The files. A few missing ones are kept, to be reported with all unreadable images."""
        files.refuse_volumes(sample := _sample(paths), self.source)
        root, hits = self._best_root(sample)
        if 2 * hits <= len(sample) and sum(bool(self._anywhere(p)) for p in sample) > hits:
            return [self._only(path) for path in paths]
        if not hits:
            raise InputError(
                f"found none of the {count(len(paths), 'file')} that {self.source} lists, such as "
                f"{paths[0]}; paths must be absolute, or relative to {self.roots[0]}"
            )
        return [_spelled(root, path) for path in paths]

    def _best_root(self, sample: Sequence[str]) -> tuple[Path, int]:
        hits = [sum(_is_there(_spelled(root, path)) for path in sample) for root in self.roots]
        return self.roots[hits.index(max(hits))], max(hits)

    @functools.cached_property
    def _index(self) -> dict[str, list[files.Route]]:
        """A folder that is there twice, in another case, counts once."""
        index, root = collections.defaultdict(list), self.roots[0]
        routes = files.walk(root).images if self.searching else []
        keys = ((*map(str.lower, r[:-1]), r[-1], root.joinpath(*r).lstat().st_size) for r in routes)
        for route in dict(zip(keys, routes, strict=True)).values():
            if not any(map(names.holds_no_examples, route[:-1])):
                name = unicodedata.normalize("NFC", route[-1])
                for spelling in (name, name.rpartition(".")[0]):
                    index[spelling].append(route)
        return index

    def _anywhere(self, path: str) -> list[files.Route]:
        """The images whose paths end as `path` does. The table's own split settles a tie."""
        *folders, name = unicodedata.normalize("NFC", path).split("/")
        found = [r for r in self._index.get(name, ()) if list(r[-1 - len(folders) : -1]) == folders]
        if found[1:] and (subset := names.subset_named(Path(self.source).stem)):
            return [r for r in found if subset in map(names.subset_named, r[:-1])] or found
        return found

    def _only(self, path: str) -> Path:
        found = self._anywhere(path)
        if found[1:]:
            raise InputError(
                f"{self.source} lists {path}, which could be {'/'.join(found[0])} or "
                f"{'/'.join(found[1])}; write each image's whole path"
            )
        return self.roots[0].joinpath(*(found[0] if found else [path]))


def _sample(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: max(len(paths) // 200, 1)]


def _is_there(path: Path) -> bool:
    return os.path.lexists(path) and not os.path.isdir(path)  # noqa: PTH112 (It never raises.)


def _spelled(root: Path, path: str) -> Path:
    """The file in the Unicode form that the disk uses; macOS often decomposes accents."""
    if not path.isascii():
        for spelling in (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))):
            if os.path.lexists(root / spelling):
                return root / spelling
    return root / path
