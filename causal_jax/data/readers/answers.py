"""A model's answers from a table, matched to the examples that they are about."""

import re
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers import columns, names, tables
from causal_jax.data.readers.naming_rows import RowFinder
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

_ANSWER = re.compile(r"y?pred(iction|icted)?(label|class)?|answer")
"""A column with such a name holds the answers. Beside one, `label` is likely to be the truth."""
_CHANCE = ("", "p", "prob", "probability", "score")
"""What may come before a class's name, in the header of its probabilities."""


def read_answers(
    source: Path,
    data: Dataset,
    encoding: str | None,
    origin: str | None = None,
    label: str | None = None,
) -> np.ndarray:
    """`[n, classes + 1]`, the probabilities that the table gives, or zeros if it gives none.

    The last is that of any other class. `origin` is the name of the data's own file or folder. For
    one `label` of many, the table has a column of that name.
    """
    if not source.is_file():
        raise InputError(f"{source} does not exist; give a CSV file with the columns path,label")
    table = tables.read_table(source, options := Options.checked(None, encoding))
    if (path := columns.choose(table, "path", options)) is None:
        raise _lacking(table)
    given = _of_label(table, label) if label else _probabilities(table, data.classes)
    given = _classes(table, data.classes, options, path) if given is None else given
    finder, unmatched = RowFinder(data, source.parent, origin), []
    found = np.zeros((len(data), len(data.classes) + 1), np.float32)
    for place, name, said in zip(table.places, table.cells[path], given, strict=True):
        if (row := finder.row_of(str(name))) is None:
            unmatched.append(name)
        elif found[row].any() and not np.allclose(found[row], said):
            raise InputError(f"{place} gives a second answer for {name}; keep one")
        else:
            found[row] = said
    if not found.any():
        raise InputError(
            f"no path in {source}, such as {some(unmatched, 1)}, names one example of the data, "
            f"such as {data.name_of(0)}; write the paths as the data does"
        )
    if unmatched:
        warn(
            f"skipped {count(len(unmatched), 'answer')} that fit no one example: {some(unmatched)}"
        )
    return found


def _probabilities(table: columns.Table, classes: tuple[str, ...]) -> np.ndarray | None:
    """From a column for each class, if there is one. What is left of 1 goes to any other class."""
    keys = list(map(columns.key, table.header))
    spellings = ([prefix + columns.key(name) for name in classes] for prefix in _CHANCE)
    if (wanted := next((each for each in spellings if set(each) <= set(keys)), None)) is None:
        return None
    cells = np.array([table.text(keys.index(key)) for key in wanted]).T
    chances = np.vectorize(_number, otypes=["f4"])(cells)
    for row, at in np.argwhere(~((chances >= 0) & (chances <= 1))):
        raise InputError(
            f"{table.places[row]} has {cells[row, at].item()!r} for {classes[at]}; give a "
            "probability, from 0 to 1"
        )
    return np.column_stack([chances, (1 - chances.sum(axis=1)).clip(0)])


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _of_label(table: columns.Table, label: str) -> np.ndarray:
    if (found := _probabilities(table, (label,))) is None:
        raise InputError(f"{table.source} has no column {label!r}; add that label's probabilities")
    return np.column_stack([found[:, ::-1], np.zeros(len(found), np.float32)])


def _classes(
    table: columns.Table, classes: tuple[str, ...], options: Options, path: int
) -> np.ndarray:
    """One-hot, from the column of answers."""
    places = {names.key(name): at for at, name in enumerate(classes)}
    places |= {name: at for at, name in enumerate(classes)}

    def numbered(column: int) -> np.ndarray:
        cells = (cell.removeprefix("'") for cell in table.text(column))
        return np.array([places.get(c, places.get(names.key(c), len(classes))) for c in cells])

    named = [at for at, name in enumerate(table.header) if _ANSWER.fullmatch(columns.key(name))]
    if (column := named[0] if named else columns.choose(table, "label", options)) is None:
        raise _lacking(table)
    rest = [] if named else [at for at in range(len(table.header)) if at not in (path, column)]
    if rivals := [table.header[at] for at in rest if _are_names(classes, numbered(at))]:
        raise InputError(
            f"in {table.source}, both {table.header[column]} and {some(rivals)} hold classes; call "
            "the model's answers `prediction`"
        )
    said, cells = numbered(column), np.array(table.text(column))
    if len(others := np.unique(cells[(said == len(classes)) & (cells != "")])):
        told = f"{table.source} answers {some(map(repr, others.tolist()))}, and the data's classes "
        told += f"are {some(classes, 20)}"
        if len(set(said) - {len(classes)}) < len(classes):
            raise InputError(f"{told}; write the answers with those names")
        warn(f"{told}, so those answers count as wrong")
    return np.eye(len(classes) + 1, dtype=np.float32)[said] * (cells != "")[:, None]


def _are_names(classes: tuple[str, ...], numbers: np.ndarray) -> bool:
    """Classes that are numbers could be any column's cells."""
    return bool((numbers < len(classes)).all()) and not all(map(str.isdecimal, classes))


def _lacking(table: columns.Table) -> InputError:
    return InputError(
        f"{table.source} has the columns {some(table.header, 20)}; it needs path, and label or a "
        "column of probabilities for each class"
    )
