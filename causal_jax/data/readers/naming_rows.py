"""Finding the example that a path in another table means."""

import collections
import filecmp
import os
import re
from pathlib import Path

from causal_jax.data.images import Images
from causal_jax.data.readers import names
from causal_jax.data.record import Dataset


class RowFinder:
    """For a table in the folder `home`. `origin` is the name of the data's own file or folder."""

    def __init__(self, data: Dataset, home: Path, origin: str | None = None) -> None:
        self.data, self.home, self.origin, self.known = data, home, origin, _by_ending(data)

    def row_of(self, written: str) -> int | None:
        """None unless the path names just one example."""
        route = _route(written := written.removeprefix("'"))
        endings = (route[start:] for start in range(len(route)))
        rows = next((self.known[ending] for ending in endings if ending in self.known), set())
        if len(rows) != 1 or _names_another(written, self.data, min(rows), self.home, self.origin):
            return None
        return min(rows)


def _names_another(written: str, data: Dataset, row: int, home: Path, origin: str | None) -> bool:
    """Whether a path that ends as an example's does is still that of some other example.

    A table in `home` may come from another machine, whose folders above the data had other names.
    """
    file, _, number = written.rpartition("#")
    if file and number.isdecimal():
        return origin is not None and _route(file)[-1] != origin
    own = data.images.files[row] if isinstance(data.images, Images) else None
    route, relative = _route(written), _route(_short_name(data, row))
    whole = _route(os.path.abspath(own)) if isinstance(own, Path) else relative  # noqa: PTH100
    shared = sum(route[-n:] == whole[-n:] for n in range(1, min(len(route), len(whole)) + 1))
    if shared in (len(route), len(whole)):
        return False
    if isinstance(own, Path):
        beside = Path(os.sep.join([*whole[: -shared - 1], *route[-shared - 1 :]]))  # noqa: PTH118
        if there := [p for p in (home / written, Path(written), beside) if os.path.isfile(p)]:  # noqa: PTH113
            return not any(filecmp.cmp(own, path, shallow=False) for path in there)
    if shared > len(relative):
        return False
    folder = route[-shared - 1]
    is_meaningful = names.subset_named(folder) or folder in (*data.classes, *data.domain_names)
    return bool(is_meaningful) or not re.match(r"[/\\]|[A-Za-z]:", written)


def _route(name: str) -> tuple[str, ...]:
    """`predict` calls a row of a features file `FILE#ROW`, and a report `row ROW`."""
    name = re.sub(r"^row (?=\d+$)", "", name)
    before, _, row = name.rpartition("#")
    return (
        (row,)
        if before and row.isdecimal()
        else tuple(names.tidy(name).replace("\\", "/").split("/"))
    )


def _by_ending(data: Dataset) -> dict[tuple[str, ...], set[int]]:
    """The rows whose path ends with each run of folders."""
    known = collections.defaultdict(set)
    for row in range(len(data)):
        spellings = [_short_name(data, row)]
        if isinstance(data.images, Images):
            spellings.append(str(data.images.files[row]))
        for route in map(_route, spellings):
            for start in range(len(route)):
                known[route[start:]].add(row)
    return known


def _short_name(data: Dataset, row: int) -> str:
    number = row if data.numbers is None else data.numbers[row]
    return str(number if data.paths is None else data.paths[row])
