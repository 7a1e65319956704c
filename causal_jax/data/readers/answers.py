"""A model's answers from a table, matched to the examples that they are about."""

import collections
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


def read_answers(source: Path, data: Dataset, encoding: str | None) -> np.ndarray:
    """`[n]`, the class that the table gives each example, or -1 if it gives none."""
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
        route, said = _route(str(name).removeprefix("'")), said.removeprefix("'")
        rows = next((known[route[i:]] for i in range(len(route)) if route[i:] in known), set())
        if (label := classes.get(said, classes.get(names.key(said)))) is None:
            raise InputError(
                f"{place} answers {said!r}, and the data's classes are {some(data.classes, 20)}; "
                "write the answers with those names"
            )
        if len(rows) != 1:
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
