"""A model's answers from a table, matched to the examples that they are about."""

import collections
import filecmp
import os
import re
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.images import Images
from causal_jax.data.readers import columns, names, tables
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

_ANSWERS = ("prediction", "predicted", "pred", "predictedlabel", "ypred")
"""A column with such a name holds the answers. Beside one, `label` is likely to be the truth."""


def read_answers(
    source: Path, data: Dataset, encoding: str | None, origin: str | None = None
) -> np.ndarray:
    """`[n]`, the class that the table gives each example, or -1 if it gives none.

    `origin` is the name of the file or folder that the data was read from.
    """
    if not source.is_file():
        raise InputError(f"{source} does not exist; give a CSV file with the columns path,label")
    options = Options.checked(None, encoding)
    table = tables.read_table(source, options)
    answer = next(
        (at for at, name in enumerate(table.header) if columns.key(name) in _ANSWERS), None
    )
    answer = columns.choose(table, "label", options) if answer is None else answer
    path = columns.choose(table, "path", options)
    if path is None or answer is None:
        raise InputError(
            f"{source} has the columns {some(table.header, 20)}; it needs path and label"
        )

    known, found = _by_ending(data), np.full(len(data), -1)
    classes = {names.key(name): at for at, name in enumerate(data.classes)}
    classes |= {name: at for at, name in enumerate(data.classes)}
    unmatched = []
    for place, name, said in zip(table.places, table.cells[path], table.text(answer), strict=True):
        written, said = str(name).removeprefix("'"), said.removeprefix("'")
        route = _route(written)
        rows = next((known[route[i:]] for i in range(len(route)) if route[i:] in known), set())
        if (label := classes.get(said, classes.get(names.key(said)))) is None:
            raise InputError(
                f"{place} answers {said!r}, and the data's classes are {some(data.classes, 20)}; "
                "write the answers with those names"
            )
        if len(rows) != 1 or _names_another(written, data, min(rows), source.parent, origin):
            unmatched.append(name)
        elif found[row := min(rows)] not in (-1, label):
            raise InputError(f"{place} gives a second answer for {name}; keep one")
        else:
            found[row] = label
    if (found < 0).all():
        raise InputError(
            f"no path in {source}, such as {some(unmatched, 1)}, names one example of the data, "
            f"such as {data.name_of(0)}; write the paths as the data does"
        )
    if unmatched:
        warn(
            f"skipped {count(len(unmatched), 'answer')} that fit no one example: {some(unmatched)}"
        )
    return found


def _names_another(written: str, data: Dataset, row: int, home: Path, origin: str | None) -> bool:
    """Whether a path that ends as an example's does is still that of some other example.

    A table in `home` may come from another machine, whose folders above the data had other names.
    """
    file, _, number = written.rpartition("#")
    if file and number.isdecimal():
        return origin is not None and _route(file)[-1] != origin
    own = data.inputs.files[row] if isinstance(data.inputs, Images) else None
    route, relative = _route(written), _route(str(row if data.paths is None else data.paths[row]))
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
    """`predict` calls a row of a features file `FILE#ROW`."""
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
        spellings = [str(row) if data.paths is None else str(data.paths[row])]
        if isinstance(data.inputs, Images):
            spellings.append(str(data.inputs.files[row]))
        for route in map(_route, spellings):
            for start in range(len(route)):
                known[route[start:]].add(row)
    return known
