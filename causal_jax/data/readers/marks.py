"""A table that puts a few examples on the sides of some cue."""

from pathlib import Path

import numpy as np

from causal_jax._internal.wording import some
from causal_jax.data.readers import columns, names, tables
from causal_jax.data.readers.naming_rows import RowFinder
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError


def read_marks(source: Path, data: Dataset) -> tuple[np.ndarray, list[str]]:
    """`[n]`, the side that the table gives each example or "", and the paths that name none."""
    if not source.is_file():
        raise InputError(f"{source} does not exist; give a CSV file with the columns path,side")
    table = tables.read_table(source, options := Options.checked(None, None))
    path, side = columns.choose(table, "path", options), table.position("side")
    if path is None or side is None:
        raise InputError(
            f"{source} has the columns {some(table.header, 20)}; it needs path and side"
        )
    finder, sides = RowFinder(data, source.parent), np.full(len(data), "", object)
    strangers = []
    for at, (name, said) in enumerate(zip(table.cells[path], table.text(side), strict=True)):
        if (row := finder.row_of(str(name))) is None:
            strangers.append(str(name))
        elif said and sides[row] not in ("", names.key(said)):
            raise InputError(f"{table.place(at)} puts {name} on a second side; keep one")
        elif said:
            sides[row] = names.key(said)
    return sides.astype(str), strangers
