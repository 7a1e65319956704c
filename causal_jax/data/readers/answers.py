"""A model's answers from a table, matched to the examples that they are about."""

from pathlib import Path

import numpy as np

from causal_jax._internal.wording import count, some, warn
from causal_jax.data.readers import columns, names, tables
from causal_jax.data.readers.naming_rows import RowFinder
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

    finder, found = RowFinder(data, source.parent, origin), np.full(len(data), -1)
    classes = {names.key(name): at for at, name in enumerate(data.classes)}
    classes |= {name: at for at, name in enumerate(data.classes)}
    unmatched = []
    for place, name, said in zip(table.places, table.cells[path], table.text(answer), strict=True):
        said = said.removeprefix("'")
        if (label := classes.get(said, classes.get(names.key(said)))) is None:
            raise InputError(
                f"{place} answers {said!r}, and the data's classes are {some(data.classes, 20)}; "
                "write the answers with those names"
            )
        if (row := finder.row_of(str(name))) is None:
            unmatched.append(name)
        elif found[row] not in (-1, label):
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
