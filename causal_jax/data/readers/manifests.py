"""Tables with a row for each image, and which of those in a folder hold its labels."""

import collections
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from causal_jax._internal.wording import count, recording, some, warn
from causal_jax.data.readers import columns, names, paths, tables
from causal_jax.data.readers.columns import Table
from causal_jax.data.readers.examples import Example
from causal_jax.data.readers.options import Options
from causal_jax.errors import InputError

_NO_LABELS = re.compile(r"sample.?sub|submission", re.IGNORECASE)
"""A competition's example of an entry, whose answers are placeholders."""


MOST_GUESSES = 64


class Manifest(NamedTuple):
    """A table, the column that names its images, and the files that those are."""

    source: Path
    table: Table
    column: int
    files: list[Path]


def open_manifest(source: Path, options: Options, table: Table | None = None) -> Manifest:
    """Reads a table. Its images are in the column so named, or else in one that names files."""
    table = table or tables.read_table(source, options)
    if not table.places:
        raise InputError(f"{source} lists no images; add a row for each below its header")
    finder = paths.Finder.beside(source)

    def written(at: int) -> list[str]:
        return [
            paths.clean(str(cell)) if cell not in (None, "") else "" for cell in table.cells[at]
        ]

    column = columns.choose(table, "path", options)
    if column is None:
        spoken_for = {at for ats in columns.candidates(table.header).values() for at in ats}
        free = (at for at in range(len(table.header)) if at not in spoken_for)
        # Whole names go first: a column of row numbers can match files that are called 7.jpg.
        ranked = sorted(free, key=lambda at: not paths.is_image(written(at)[0]))
        column = next((at for at in ranked if finder.finds_most(written(at))), None)
    if column is None and (named := _named_by_numbers(table, finder)):
        column = len(table.header)
        table.header, table.cells = [*table.header, "path"], [*table.cells, named]
    if column is None:
        raise table.lacks("path")
    if "" in (listed := written(column)):
        place = table.places[listed.index("")]
        raise InputError(f"{place} has no path; fill it in, or remove the row")
    return Manifest(source, table, column, finder.locate(listed))


def _named_by_numbers(table: Table, finder: paths.Finder) -> list[object] | None:
    """Each row's file, if the numbers in the files' names are the cells of several columns.

    So `patch_patient_004_node_4_x_3328_y_21792.png` is that of the row with those four.
    """

    def numbers_in(text: object) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,18}", columns.cell(text))))

    routes = {numbers_in(r[-1].rpartition(".")[0]): "/".join(r) for r in finder.routes}
    if len(set(map(len, routes))) != 1 or len(places := list(zip(*routes, strict=True))) < 2:
        return None
    cells = [list(map(numbers_in, column)) for column in table.cells]
    values = [{own[0] for own in column if len(own) == 1} for column in cells]
    fewest_first = sorted(range(len(values)), key=lambda at: len(values[at]))
    fits = [[at for at in fewest_first if {*place} <= values[at]] for place in places]
    for chosen in itertools.islice(itertools.product(*fits), MOST_GUESSES):
        keys = [sum(row, ()) for row in zip(*(cells[at] for at in chosen), strict=True)]
        if routes.keys() <= set(keys):
            return [
                routes.get(key, f"the image of {place}")
                for key, place in zip(keys, table.places, strict=True)
            ]
    return None


def in_folder(
    sources: Sequence[Path], options: Options, *, strict: bool = True
) -> tuple[list[Manifest], list[Manifest]]:
    """The tables that list images: those that label them, and those with no known label column.

    If `strict`, a table that has the right header and can't be read is an error.
    """
    labelled: list[Manifest] = []
    others = []
    for source in sorted(sources, key=lambda path: tables.SUFFIXES.index(path.suffix.lower())):
        try:
            with recording(quiet=True) as said:
                found = open_manifest(source, options)
        except InputError:
            if strict and _claims_labels(source, options):
                raise
            continue
        if _NO_LABELS.search(source.stem):
            warn(f"skipped {source}, a sample submission, which holds no true labels")
        elif _are_predictions(found.table.header):
            continue  # They are our own predictions.
        elif not columns.has_labels(found.table, options, guessing=False):
            others.append(found)
        elif twin := next((m for m in labelled if set(m.files) == set(found.files)), None):
            warn(f"{twin.source} and {source} list the same images, and the first is used")
        else:
            labelled.append(found)
            for message in said:
                warn(message)
    return labelled, others


def _are_predictions(header: Sequence[str]) -> bool:
    return "confidence" in header or ("labels" in header and header[-1].startswith("p_"))


def _claims_labels(source: Path, options: Options) -> bool:
    """Whether a table that can't be used has the header of one that should be."""
    found = columns.candidates(header := tables.header_of(source, options))
    ours = _are_predictions(header) or _NO_LABELS.search(source.stem)
    return {"path", "label"} <= found.keys() and not ours


def advice(manifest: Manifest, options: Options) -> str:
    """How to use a table that was passed over."""
    command = f"causal-jax inspect {shlex.quote(str(manifest.source))}"
    if columns.has_labels(manifest.table, options):
        return f"to use {manifest.source}, run `{command}`"
    return (
        f"{manifest.source} lists images, with the columns "
        f"{some(map(repr, manifest.table.header), 40)}; to take the labels from one, run "
        f"`{command} --column label=NAME`"
    )


def examples_in(manifests: Sequence[Manifest], folder: Path, options: Options) -> list[Example]:
    """The examples in `manifests`, with paths relative to `folder`.

    Where there are several, their names and folders stand in for missing domain and split columns.
    """
    merged: dict[str, tuple[str, Example]] = {}
    repeated = []
    sources = [manifest.source for manifest in manifests]
    for manifest, defaults in zip(manifests, _defaults(sources, folder), strict=True):
        for place, example in _examples(manifest, folder, defaults, options):
            first_place, first = merged.setdefault(example.path, (place, example))
            if first.about[:4] != example.about[:4]:
                raise InputError(
                    f"{example.path} has one label, domain or split on {first_place}, and another "
                    f"on {place}; keep one"
                )
            if first is not example:
                repeated.append(example.path)
    if repeated:
        warn(f"skipped {count(len(repeated), 'repeated row')}: {some(repeated)}")
    if not merged:
        raise InputError(f"{sources[0]} has no labelled rows; give a file that has some")
    return [example for _, example in merged.values()]


def _examples(
    manifest: Manifest, folder: Path, defaults: Mapping[str, str], options: Options
) -> Iterator[tuple[str, Example]]:
    _, table, column, files = manifest
    shown = [Path(os.path.relpath(file, folder)).as_posix() for file in files]
    found = columns.annotations(table, shown, options, [column], defaults)
    for place, file, path, about in zip(table.places, files, shown, found, strict=True):
        if about:
            yield place, Example(file, path, about)


def _defaults(manifests: Sequence[Path], folder: Path) -> list[dict[str, str]]:
    """The domain and split that each manifest's own path implies, as `train/blur/labels.csv`."""
    routes = [
        [names.subset_in(step) for step in path.relative_to(folder).with_suffix("").parts]
        for path in manifests
    ]
    common = set.intersection(*({name for name, _ in route} for route in routes))
    defaults = []
    for route in routes:
        domains = [{"domain": name} for name, _ in route if name and name not in common]
        splits = [{"split": subset.name} for _, subset in route if subset and len(routes) > 1]
        defaults.append(dict(collections.ChainMap(*domains, *splits)))
    return defaults
