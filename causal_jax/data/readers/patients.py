"""Folders that are named after patients, and so say nothing of the class or the domain."""

import collections
import dataclasses
import re
from collections.abc import Collection

from causal_jax._internal.wording import recording, some
from causal_jax.data.readers import columns, files, manifests, names, paths, tables
from causal_jax.data.readers.cells import Table, cell, key
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.options import NONE, Options
from causal_jax.data.readers.table_rows import ImageTable, dataset_of
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

NAMED_SO = re.compile(r"(patient|pat|subject|subj?|case|participant)[\W_]*\d+", re.IGNORECASE)
_AN_ID = re.compile(r"id|pid|mrn|folder|(patient|subject|case|study|participant|person).*")


def by_patient(tree: Tree, options: Options) -> Dataset | None:
    """The examples, if a table has a column of patients that names the images' folders.

    The table may have a row for each image, or one for each patient.
    """
    for source in tables.in_tree(tree):
        try:
            with recording(quiet=True):
                table = tables.read_table(source, options)
        except InputError:
            continue
        if (at := _naming_folders(table, tree, options)) is None:
            continue
        if columns.has_labels(table, options):
            roles = {"group": table.header[at], **options.columns}
            manifest = _with_images(table, at, tree, paths.Finder.beside(source), options)
            return manifest and dataset_of(manifest, dataclasses.replace(options, columns=roles))
        if _naming_folders(table, tree, options, depth=2) is not None:
            raise InputError(
                f"the folders in {tree.root} are patients, as {table.header[at]!r} in "
                f"{source.name} shows; name the column of classes with --column label=NAME, from "
                f"{some(map(repr, table.header), 40)}"
            )
    return None


def are_on_top(tree: Tree) -> bool:
    """Whether the top folders are such as `patient00012`, whose subfolders are then visits."""
    return are_patients({folder for route in tree.images for folder in _naming(route)[:1]})


def refuse_as_classes(data: Dataset) -> None:
    for what, found in (("class", data.classes), ("domain", data.domain_names)):
        if are_patients(found):
            raise InputError(
                f"each of {some(found, 3)} would be a {what}, and they look like patients; "
                "add a table with the columns patient_id and label, or arrange the images as "
                "<class>/<image> and name the patients with --column group='{}_*'"
            )


def are_patients(folders: Collection[str]) -> bool:
    return len(folders) > 2 and all(map(NAMED_SO.fullmatch, folders))


def _naming(route: Route) -> list[str]:
    return [step for step in route[:-1] if not (names.is_split(step) or names.only_holds(step))]


def _naming_folders(
    table: Table, tree: Tree, options: Options, depth: int | None = None
) -> int | None:
    """The column whose values are the folders of most images, within `depth` of the top."""
    chosen, keys = key(options.columns.get("group", NONE)), map(key, table.header)
    likely = columns.candidates(table.header).get("group", [])
    for at in likely + [
        at for at, own in enumerate(keys) if _AN_ID.fullmatch(own) or own == chosen
    ]:
        ids = set(map(_plain, table.cells[at])) - {""}
        inside = sum(not ids.isdisjoint(map(_plain, _naming(r)[:depth])) for r in tree.images)
        if len(ids) > 2 and 2 * inside > len(tree.images):
            return at
    return None


def _plain(name: object) -> str:
    """A spreadsheet drops the zeros that lead a number."""
    return (own := key(cell(name))).lstrip("0") or own[:1]


def _with_images(
    table: Table, at: int, tree: Tree, finder: paths.Finder, options: Options
) -> ImageTable | None:
    """A row stands for the image of its name in its patient's folder, or else for all in there.

    None if the table has its own way to name the images.
    """
    ids, homes = list(map(_plain, table.cells[at])), collections.defaultdict(list)
    for route in tree.images:
        for folder in set(map(_plain, route[:-1])):
            homes[folder].append(route)
    found = [homes[own] for own in ids]
    taken = [c for c, cells in enumerate(table.cells) if files.is_image(str(cells[0]))][:1]
    if taken:
        pairs = zip(found, table.text(taken[0]), strict=True)
        found = [[route for route in routes if route[-1] == name] for routes, name in pairs]
        if set(map(len, found)) != {1}:
            return manifests.stacked([manifests.located(table, finder, options)], tree.root)
    else:
        try:
            with recording(quiet=True):
                if manifests.located(table, finder, options).taken != [at]:
                    return None
        except InputError:
            pass
    routes = [route for own in found for route in own]
    files.warn_skipped(sorted({*tree.images} - {*routes}), "image", "of patients with no label")
    rows = [row for row, own in enumerate(found) for _ in own]
    return ImageTable(table.take(rows), *tree.listing(routes), taken)
