"""Finding the inputs that a table's rows stand for, and the tables that hold a folder's labels."""

import collections
import dataclasses
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import recording, some, warn
from causal_jax.data.decoding import Encoded
from causal_jax.data.images import Images
from causal_jax.data.readers import columns, files, known, names, paths, tables
from causal_jax.data.readers.cells import Table, key
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.table_rows import ImageTable, dataset_of
from causal_jax.data.record import Dataset, check_inputs
from causal_jax.data.spool import Spooled
from causal_jax.errors import InputError

_NO_LABELS = re.compile(r"sample.?sub|submission", re.IGNORECASE)
"""A competition's example of an entry, whose answers are placeholders."""


def read_rows(table: Table, finder: paths.Finder, options: Options) -> Dataset:
    """An image that the table holds is called `<domain>/<class>/<name>`, as split lists do."""
    data = dataset_of(located(table, finder, options), options)
    if not isinstance(data.inputs, Images) or data.paths is None:
        return data
    classes, routes = np.array(data.classes)[data.labels], data.paths.tolist()
    for row, (file, domain) in enumerate(
        zip(data.inputs.files, data.column("domain"), strict=True)
    ):
        if isinstance(file, Spooled) and not re.fullmatch(r"row \d+", file.name):
            routes[row] = f"{domain}/{classes[row]}/{routes[row].rpartition('/')[2]}"
    uses = collections.Counter(routes)
    routes = [f"{path}#{row}" if uses[path] > 1 else path for row, path in enumerate(routes)]
    return dataclasses.replace(data, paths=np.array(routes))


def located(table: Table, finder: paths.Finder, options: Options) -> ImageTable:
    """With its own images or vectors, or else with the files that some column names."""
    if not len(table):
        raise InputError(f"{table.source} lists no images; add a row for each")
    content = table.content
    column = columns.choose(table, "path", options, [] if content is None else [content])
    taken = [at for at in (content, column) if at is not None]
    if template := not taken and known.with_columns(list(map(key, table.header))).file_name:
        rows = zip(*map(table.text, range(len(table.header))), strict=True)
        cells = [
            template.format_map(dict(zip(map(key, table.header), r, strict=True))) for r in rows
        ]
    else:
        taken = taken or [_naming_files(table, finder, options)]
        cells = table.cells[taken[0]]
    if gaps := [row for row, cell in enumerate(cells) if _is_missing(cell)]:
        what = "path" if content is None else table.header[content]
        raise InputError(f"{table.place(gaps[0])} has no {what}; fill it in, or remove the row")
    given = table.text(taken[1]) if len({*taken}) > 1 else [""] * len(cells)
    if isinstance(cells[0], np.ndarray):
        if len({np.shape(cell) for cell in cells}) > 1:
            raise InputError(f"the vectors in {table.source} must be numbers, all of one length")
        vectors = np.stack(cells)
        vectors = vectors.astype(float) if vectors.dtype == object else vectors
        return ImageTable(table, check_inputs(vectors), given if all(given) else None, taken)
    written = [paths.clean(str(cell)) for cell in cells if not isinstance(cell, Spooled)]
    found = iter(finder.locate(written) if written else ())
    for row, cell in enumerate(cells):
        if isinstance(cell, Spooled):
            cell.name = paths.clean(cell.name or given[row] or f"row {row}")
    images = [cell if isinstance(cell, Spooled) else next(found) for cell in cells]
    return ImageTable(table, Images(images), _relative(images, finder.roots[0]), taken)


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, str | float) and str(cell) in ("", "nan"))


def _relative(images: Sequence[object], folder: Path) -> list[str]:
    return [
        Path(os.path.relpath(file, folder)).as_posix() if isinstance(file, Path) else str(file)
        for file in images
    ]


def _naming_files(table: Table, finder: paths.Finder, options: Options) -> int:
    """Whole names go first: a column of row numbers can match files that are called 7.jpg."""
    free = columns.without_a_role(table, options)
    for at in sorted(free, key=lambda at: not files.is_image(str(table.cells[at][0]))):
        if finder.finds_most([paths.clean(str(cell)) for cell in table.cells[at]]):
            return at
    raise table.lacks("path")


def open_manifest(source: Path, options: Options) -> ImageTable:
    return located(tables.read_table(source, options), paths.Finder.beside(source), options)


def in_folder(
    sources: Sequence[Path], options: Options, *, strict: bool = True
) -> tuple[list[ImageTable], list[ImageTable]]:
    """The tables that list images: those that label them, and those with no known label column.

    If `strict`, a table that has the right header and can't be read is an error.
    """
    labelled, others = dict[frozenset[object], ImageTable](), []
    for source in sources:
        try:
            with recording(quiet=True) as said:
                found = open_manifest(source, options)
        except InputError:
            header = tables.header_of(source, options)
            claims = "label" in columns.candidates(header) and not _NO_LABELS.search(source.stem)
            if strict and claims and not _are_predictions(header):
                raise
            continue
        if not isinstance(found.inputs, Images) or _are_predictions(found.table.header):
            continue
        if _NO_LABELS.search(source.stem):
            warn(f"skipped {source}, a sample submission, which holds no true labels")
        elif not columns.has_labels(found.table, options, guessing=False):
            others.append(found)
        elif (twin := labelled.setdefault(frozenset(found.inputs.files), found)) is not found:
            warn(f"{twin.table.source} and {source} list the same images, and the first is used")
        else:
            for message in said:
                warn(message)
    return list(labelled.values()), others


def _are_predictions(header: Sequence[str]) -> bool:
    """Whether `predict` wrote the table."""
    return "confidence" in header or ("labels" in header and header[-1].startswith("p_"))


def advice(table: Table, options: Options) -> str:
    """How to use a table that was passed over."""
    command = f"causal-jax inspect {shlex.quote(str(table.source))}"
    if columns.has_labels(table, options):
        return f"to use {table.source}, run `{command}`"
    return (
        f"{table.source} lists images, with the columns {some(map(repr, table.header), 40)}; to "
        f"take the labels from one, run `{command} --column label=NAME`"
    )


def stacked(several: Sequence[ImageTable], folder: Path) -> ImageTable:
    """The tables of a folder as one. Their own paths, such as `train/blur/labels.csv`, stand in
    for any missing column of domains or splits."""
    if len(several) == 1 and isinstance(inputs := several[0].inputs, Images):
        return several[0]._replace(paths=_relative(inputs.files, folder))
    sources = [Path(str(each.table.source)) for each in several]
    routes = [[*map(names.subset_in, s.relative_to(folder).with_suffix("").parts)] for s in sources]
    common = set.intersection(*({name for name, _ in route} for route in routes))
    records, places, images, spellings = [], list[str](), list[Encoded](), dict[str, str]()
    for (table, own, _, taken), route in zip(several, routes, strict=True):
        roles = {found[0]: role for role, found in columns.candidates(table.header).items()}
        cells = {
            spellings.setdefault(roles.get(at, key(name)), name): table.cells[at]
            for at, name in enumerate(table.header)
            if at not in taken
        }
        implied = {
            "domain": [name for name, _ in route if name and name not in common],
            "split": [subset.name for _, subset in route if subset],
        }
        for role in (role for role in implied if implied[role] and role not in roles.values()):
            cells[spellings.setdefault(role, role)] = implied[role][:1] * len(table)
        records += [{name: cells[name][row] for name in cells} for row in range(len(table))]
        places += map(table.place, range(len(table)))
        images += own.files  # type: ignore[union-attr]
    if domain := spellings.get("domain"):
        records = [{domain: names.NO_DOMAIN} | record for record in records]
    table = dataclasses.replace(Table.of_records(some(sources), records), places=places)
    return ImageTable(table, Images(images), _relative(images, folder))
