"""A model's answers from a table, matched to the examples that they are about."""

import contextlib
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers import columns, memory, names, records, tables
from causal_jax.data.readers.cells import Table, key
from causal_jax.data.readers.naming_rows import RowFinder
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import CannotExamine, InputError
from causal_jax.rule import Rule

_ANSWER = re.compile(r"y?pred(iction|icted)?(label|class)?|answer")
"""A column with such a name holds the answers. Beside one, `label` is likely to be the truth."""

_WORDS = ("p", "prob", "proba", "probability", "score", "pred", "prediction", "predicted")
_SPELLINGS = (*(f"{word}{{}}" for word in _WORDS), *(f"{{}}{word}" for word in _WORDS), "{}")
"""Of the header of a class's probabilities. The bare name is last, as it may hold the truth."""

FLAWLESS_FROM = 50
"""So many answers that are all the true label, beside other columns, are taken for the labels."""


def read_answers(
    source: Any,
    data: Dataset,
    encoding: str | None,
    origin: str | None = None,
    label: str | None = None,
) -> tuple[np.ndarray, Rule]:
    """The probabilities in a table, or in its file, and the rule that turns them into answers.

    They are `[n, classes + 1]`, and NaN in a row with no answer. The last is that of any other
    class. `origin` is the name of the data's own file or folder. For one `label` of many, the table
    has a column of that label's probabilities.
    """
    options, home = Options.checked(None, encoding), Path()
    if not isinstance(source, str | os.PathLike):
        table = records.table_of("the table of answers", memory.records_of(source), options)
    elif (file := storage.as_path(source)).is_file():
        table, home = tables.read_table(file, options), file.parent
    else:
        raise InputError(f"{source} does not exist; give a CSV file with the columns path,label")
    source = table.source
    if (path := columns.choose(table, "path", options)) is None:
        raise _lacking(table)
    given, rule = _of_label(table, label) if label else _of_classes(table, data, options, path)
    finder, unmatched = RowFinder(data, home, origin), []
    found = np.full((len(data), len(data.classes) + 1), np.nan)
    for at, (name, said) in enumerate(zip(table.cells[path], given, strict=True)):
        if (row := finder.row_of(str(name))) is None:
            unmatched.append(name)
        elif not (np.isnan(found[row, 0]) or np.allclose(found[row], said)):
            raise InputError(f"{table.place(at)} gives a second answer for {name}; keep one")
        else:
            found[row] = said
    if not (answered := ~np.isnan(found[:, 0])).any():
        raise InputError(
            f"no path in {source}, such as {some(unmatched, 1)}, names one example of the data, "
            f"such as {data.name_of(0)}; write the paths as the data does"
        )
    if unmatched:
        warn(
            f"skipped {count(len(unmatched), 'answer')} that fit no one example: {some(unmatched)}"
        )
    is_stated = any(re.match(r"y?pred|answer|confid|labels", n.lower()) for n in table.header)
    if not is_stated and (rule.answers(found[answered]) == data.labels[answered]).all():
        rule = Rule()  # The true labels fit some thresholds too, if a model ranks them well.
    is_the_truth = (found[answered, data.labels[answered]] == 1).all()
    if is_the_truth and answered.sum() >= FLAWLESS_FROM and table.header[2:] and not is_stated:
        raise InputError(
            f"every answer that was read from {source} is the true label, so that column seems not "
            "to be the model's; call its answers `prediction`, or its probabilities p_NAME"
        )
    return found, rule


def _of_classes(
    table: Table, data: Dataset, options: Options, path: int
) -> tuple[np.ndarray, Rule]:
    """A column of classes beside the probabilities counts if some thresholds would give it."""
    if (chances := _probabilities(table, data.classes)) is None:
        return _classes(table, data.classes, options, path), Rule()
    keys = list(map(key, table.header))
    named = [at for at, own in enumerate(keys) if _ANSWER.fullmatch(own)]
    if not (stated := named or [at for at, own in enumerate(keys) if own == "label"]):
        return chances, Rule()
    said = _numbered(table, stated[0], data.classes)
    if (said == len(data.classes)).all():
        return chances, Rule()
    if (rule := Rule.behind(chances, said)) is None and named:
        raise InputError(
            f"in {table.source}, no thresholds turn the probabilities into the column "
            f"{table.header[named[0]]!r}; remove whichever is not from the model"
        )
    return chances, rule or Rule()


def _of_label(table: Table, label: str) -> tuple[np.ndarray, Rule]:
    """As `predict` writes many labels, the column `labels` lists those that pass a threshold."""
    if (found := _columns_of(table, [label])) is None:
        raise CannotExamine(f"{table.source} has no column p_{label}; add its probabilities")
    [p] = _numbers(table, found).T
    chances = np.column_stack([1 - p, p, 0 * p])
    if "labels" not in table.header:
        return chances, Rule()
    lists = table.text(table.header.index("labels"))
    said = np.array([label in cell.removeprefix("'").split("|") for cell in lists], int)
    return chances, (said.any() and Rule.behind(chances, said)) or Rule()


def _probabilities(table: Table, classes: Sequence[str]) -> np.ndarray | None:
    """From a column for each class, if there is one, and the largest of any other class's."""
    if (own := _columns_of(table, classes)) is None:
        return None
    chances, others = _numbers(table, own), [np.zeros(len(table))]
    start = table.header[own[0]][: max(len(table.header[own[0]]) - len(classes[0]), 0)]
    for at, name in enumerate(table.header):
        if at not in own and name.startswith(start) and key(name) != "confidence":
            with contextlib.suppress(InputError):
                others += list(_numbers(table, [at]).T)
    fit_in = [x for x in others if (chances.sum(axis=1) + x).max() < 1.01]
    return np.column_stack([chances, np.max([others[0], *fit_in], axis=0)])


def _columns_of(table: Table, classes: Sequence[str]) -> list[int] | None:
    """Where names differ only by a sign or their case, as A+ and A- do, those decide."""
    keys = list(map(key, table.header))
    for spelling in _SPELLINGS:
        found: dict[str, int] = {}
        for name in sorted(classes, key=len, reverse=True):
            wanted = spelling.format(key(name))
            fits = [at for at, own in enumerate(keys) if own == wanted and at not in found.values()]
            fits = [at for at in fits if name in table.header[at]] if fits[1:] else fits
            found |= {name: min(fits, key=lambda at: len(table.header[at]))} if fits else {}
        if len(found) == len(classes):
            return [found[name] for name in classes]
    return None


def _numbers(table: Table, positions: Sequence[int]) -> np.ndarray:
    cells = np.array([table.text(at) for at in positions]).T
    chances = np.vectorize(_number, otypes=[float])(cells)
    for row, at in np.argwhere(~((chances >= 0) & (chances <= 1))):
        raise InputError(
            f"{table.place(row)} has {cells[row, at].item()!r} for {table.header[positions[at]]}; "
            "give a probability, from 0 to 1"
        )
    return chances


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _numbered(table: Table, column: int, classes: Sequence[str]) -> np.ndarray:
    """The number of the class in each cell. One past the last stands for any other."""
    places = {names.key(name): at for at, name in enumerate(classes)}
    places |= {name: at for at, name in enumerate(classes)}
    cells = (cell.removeprefix("'") for cell in table.text(column))
    return np.array([places.get(c, places.get(names.key(c), len(classes))) for c in cells])


def _classes(table: Table, classes: tuple[str, ...], options: Options, path: int) -> np.ndarray:
    """One-hot, from the column of answers."""
    numbered = functools.partial(_numbered, table, classes=classes)
    named = [at for at, name in enumerate(table.header) if _ANSWER.fullmatch(key(name))]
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
    return np.where((cells != "")[:, None], np.eye(len(classes) + 1)[said], np.nan)


def _are_names(classes: tuple[str, ...], numbers: np.ndarray) -> bool:
    """Classes that are numbers could be any column's cells."""
    return bool((numbers < len(classes)).all()) and not all(map(str.isdecimal, classes))


def _lacking(table: Table) -> InputError:
    return InputError(
        f"{table.source} has the columns {some(table.header, 20)}; it needs path, and label or a "
        "column of probabilities for each class"
    )
