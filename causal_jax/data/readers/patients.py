"""Folders that are named after patients, and so say nothing of the class or the domain."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import recording, some
from causal_jax.data.readers import columns, files, manifests, names, tables
from causal_jax.data.readers.columns import Table
from causal_jax.data.readers.examples import Annotation, Example
from causal_jax.data.readers.files import Tree
from causal_jax.data.readers.options import NONE, Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

_NAMED_SO = re.compile(r"(patient|pat|subject|subj?|case|participant)[\W_]*\d+", re.IGNORECASE)
_AN_ID = re.compile(r"id|pid|mrn|folder|(patient|subject|case|study|participant|person).*")


def by_patient(tree: Tree, options: Options) -> list[Example] | None:
    """The examples, if a table has a column of patients that names the images' folders.

    The table may have a row for each image, or one for each patient.
    """
    for source in tree.named(*tables.SUFFIXES):
        table = None
        with contextlib.suppress(InputError), recording(quiet=True):
            table = tables.read_table(source, options)
        if table is None or (at := _naming_folders(table, tree, options)) is None:
            continue
        if not columns.has_labels(table, options):
            if _naming_folders(table, tree, options, depth=2) is None:
                continue  # The folders above them give the domain and the class.
            raise InputError(
                f"the folders in {tree.root} are patients, as {table.header[at]!r} in "
                f"{source.name} shows; name the column of classes with --column label=NAME, from "
                f"{some(map(repr, table.header), 40)}"
            )
        if any(map(files.is_image, (str(cells[0]) for cells in table.cells))):
            return _of_listed_images(table, at, tree, options)
        with contextlib.suppress(InputError), recording(quiet=True):
            if (
                table.header[manifests.open_manifest(source, options, table).column]
                != table.header[at]
            ):
                return None
        return _of_whole_folders(table, at, tree, options)
    return None


def are_named_so(tree: Tree) -> bool:
    """Whether the top folders are, such as `patient00012`, whose subfolders are then visits."""
    return _are_patients({folder for route in tree.images for folder in _naming(route)[:1]})


def refuse_as_classes(examples: Sequence[Example]) -> None:
    for what, at in (("class", 0), ("domain", 1)):
        if _are_patients(found := {str(example.about[at]) for example in examples}):
            raise InputError(
                f"each of {some(sorted(found), 3)} would be a {what}, and they look like patients; "
                "add a table with the columns patient_id and label, or arrange the images as "
                "<class>/<image> and name the patients with --column group='{}_*'"
            )


def grouped_by_folder(data: Dataset) -> Dataset:
    """With a folder such as CheXpert's `patient00012` as the group, if nothing else gives one."""
    if data.groups is not None or data.paths is None or not data.holds_images:
        return data
    routes = (path.split("/")[:-1] for path in data.paths.tolist())
    found = [next(filter(_NAMED_SO.fullmatch, reversed(route)), "") for route in routes]
    if not _are_patients(set(found)):
        return data
    account = (*data.reading, f"folders such as {found[0]} give the group")
    return dataclasses.replace(
        data, groups=names.number(found)[1], group_names=np.array(found), reading=account
    )


def _naming(route: files.Route) -> list[str]:
    return [step for step in route[:-1] if not (names.is_split(step) or names.only_holds(step))]


def _are_patients(folders: set[str]) -> bool:
    return len(folders) > 2 and all(map(_NAMED_SO.fullmatch, folders))


def _naming_folders(
    table: Table, tree: Tree, options: Options, depth: int | None = None
) -> int | None:
    chosen, keys = options.columns.get("group", NONE), list(map(columns.key, table.header))
    likely = columns.candidates(table.header).get("group", [])
    likely += [
        at for at, key in enumerate(keys) if _AN_ID.fullmatch(key) or key == columns.key(chosen)
    ]
    for at in likely:
        ids = set(map(_plain, table.cells[at])) - {""}
        inside = sum(
            not ids.isdisjoint(map(_plain, _naming(route)[:depth])) for route in tree.images
        )
        if len(ids) > 2 and 2 * inside > len(tree.images):
            return at
    return None


def _plain(name: object) -> str:
    """A spreadsheet drops the zeros that lead a number."""
    key = columns.key(columns.cell(name))
    return key.lstrip("0") or key[:1]


def _as_group(table: Table, at: int, options: Options) -> Options:
    chosen = {"group": table.header[at], **options.columns}
    return Options(chosen, options.encoding, account=options.account)


def _of_listed_images(table: Table, at: int, tree: Tree, options: Options) -> list[Example]:
    """A bare name, such as `1.png`, lies in the folder of its row's patient."""
    column = next(c for c, cells in enumerate(table.cells) if files.is_image(str(cells[0])))
    homes: dict[tuple[str, str], list[files.Route]] = {}
    for route in tree.images:
        for folder in set(map(_plain, route[:-1])):
            homes.setdefault((folder, route[-1]), []).append(route)
    pairs = zip(map(_plain, table.cells[at]), table.text(column), strict=True)
    found = [homes.get(pair, []) for pair in pairs]
    source = Path(str(table.source))
    if all(len(routes) == 1 for routes in found):
        listing = manifests.Manifest(
            source, table, column, [tree.root.joinpath(*r) for [r] in found]
        )
    else:
        listing = manifests.open_manifest(source, options, table)
    return manifests.examples_in([listing], tree.root, _as_group(table, at, options))


def _of_whole_folders(table: Table, at: int, tree: Tree, options: Options) -> list[Example]:
    ids, options = list(map(_plain, table.cells[at])), _as_group(table, at, options)
    rows: dict[str, Annotation | None] = {}
    for place, own, about in zip(
        table.places, ids, columns.annotations(table, ids, options, []), strict=True
    ):
        if (first := rows.setdefault(own, about)) and about and first[:3] != about[:3]:
            raise InputError(
                f"{place} gives its patient another label, domain or split than an earlier row; "
                "add a column of paths, so that each row names its own image"
            )
    found = {r: next(filter(None, map(rows.get, map(_plain, r[:-1]))), None) for r in tree.images}
    files.warn_skipped([r for r in found if not found[r]], "image", "of patients with no label")
    if not any(found.values()):
        raise InputError(f"{table.source} has no labelled rows; give a file that has some")
    return [
        Example(tree.root.joinpath(*r), "/".join(r), about) for r, about in found.items() if about
    ]
