"""Recognising what a source is, and handing it to its reader."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording
from causal_jax.data.readers import (
    archives,
    celeba,
    grouping,
    lists,
    manifests,
    patients,
    tables,
    tags,
    tasks,
    tfds,
)
from causal_jax.data.readers.examples import assemble
from causal_jax.data.readers.features import read_npz
from causal_jax.data.readers.layouts import parquet_reader, read_folder
from causal_jax.data.readers.options import NONE, POSITIVE, Columns, Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

KINDS = (
    "a folder of images, a zip or tar archive, a table (CSV, TSV, JSON Lines, Parquet or a "
    "spreadsheet), a list file, a features file (.npz) or tfds:NAME"
)

Data = str | os.PathLike | Dataset | tuple[Any, ...]
"""A path or a `tfds:` name, a `Dataset`, or `(inputs, labels)` or `(inputs, labels, domains)`."""

_OF_A_FOLDER = ("metadata", "labels", "manifest", "annotations", "data", "train")
"""A table of such a name says less of the data than its folder's name does."""


def read(
    source: Data,
    *,
    splits: str | os.PathLike | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> Dataset:
    """Reads labelled examples from one or more domains.

    Whatever is skipped or interpreted is reported with a `DataWarning`, and kept in `notes`.

    Args:
        source: a folder, a zip or tar archive, a table, a list file, a features file, `tfds:NAME`
            or arrays.
        splits: a folder of split lists, such as `photo_train.txt`. It replaces any `splits`
            folder that the data has.
        columns: the column that holds the `path`, `label`, `domain`, `split` or `group`, such as
            `{"label": "diagnosis"}`. A pattern such as `{}_*.jpg` takes it from the file's name.
        encoding: of text files that are not Unicode.
    """
    options = Options.checked(columns, encoding)
    positive, options = options.listed(POSITIVE), options.without(POSITIVE)
    with recording() as said:
        if isinstance(source, Dataset | tuple):
            if options.columns:
                raise InputError("the data is already in memory, and has no columns to choose from")
            data = source if isinstance(source, Dataset) else Dataset.from_arrays(*source)
        else:
            data = _with_tags(source, options, own_splits=splits is None)
        if len(used := np.unique(data.domains)) < len(data.domain_names):
            data = data.only(data.domain_names[domain] for domain in used)
        if splits is not None:
            data = lists.apply_splits(data, storage.as_path(splits), options)
        if not isinstance(source, Dataset) and options.columns.get("group") != NONE:
            data = grouping.with_groups(data, by_columns="group" not in options.columns)
    if positive:
        tasks.refuse_many(data)
        data = tasks.against_the_rest(data, positive)
    if not (said or options.account):
        return data
    notes, reading = (*data.notes, *said), (*data.reading, *options.account)
    return dataclasses.replace(data, notes=notes, reading=reading)


def _with_tags(source: str | os.PathLike, options: Options, *, own_splits: bool) -> Dataset:
    """A role may name a DICOM tag, if no table has a column of that name."""
    roles, unasked = tags.named_in(options.columns), "group" not in options.columns
    try:
        data, roles = read_place(source, options, own_splits=own_splits), {}
    except InputError:
        if not roles:
            raise
        plain = options.without(*roles)
        if "label" in roles:
            plain = dataclasses.replace(plain, labelled=False)
        data = read_place(source, plain, own_splits=own_splits)
    data = tags.with_tags(data, roles, grouping=unasked or "group" in roles)
    return patients.grouped_by_folder(data) if unasked else data


def read_place(source: str | os.PathLike, options: Options, *, own_splits: bool = False) -> Dataset:
    """Reads a file, a folder or `tfds:NAME`."""
    if str(source).startswith(tfds.PREFIX):
        return tfds.read_tfds(str(source), options)
    path = storage.as_path(source)
    if path.name.lower().endswith((*tables.SUFFIXES, *lists.SUFFIXES)):
        storage.refresh(path.parent)  # The images that it names are beside it.
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on some names.)
        raise InputError(f"{storage.shown(path)} does not exist; give {KINDS}")
    if not os.access(path, os.R_OK):
        raise InputError(f"can't read {path}; check its permissions")
    name = path.name.lower()
    if path.is_dir():
        return read_folder(path, options, own_splits)
    if name.endswith(archives.SUFFIXES):
        return read_folder(archives.unpack(path), options, own_splits)
    if path.stem.lower() == celeba.ATTRIBUTES:
        return read_folder(path.parent, options, own_splits)
    if name.endswith((".npz", ".npy")):
        return read_npz(path, options)
    if name.endswith(tables.PARQUET) and parquet_reader().holds_inputs(path):
        return parquet_reader().read_parquet([path], path.stem, options)
    if name.endswith(lists.SUFFIXES) and not _is_table(path, options):
        return assemble(lists.read_lists([path], options), path.stem)
    if name.endswith(tables.SUFFIXES + lists.SUFFIXES):
        manifest = manifests.open_manifest(path, options)
        name = path.absolute().parent.name if path.stem.lower() in _OF_A_FOLDER else path.stem
        return assemble(manifests.examples_in([manifest], path.parent, options), name)
    raise InputError(f"can't tell what {path} holds from its name; give {KINDS}")


def holds_many(source: str | os.PathLike) -> bool:
    """Whether `source` is something to read with `read_place`, and not a single image."""
    kinds = (*archives.SUFFIXES, *tables.SUFFIXES, *lists.SUFFIXES, ".npz", ".npy")
    named = str(source).startswith(tfds.PREFIX) or str(source).lower().endswith(kinds)
    return named or storage.as_path(source).is_dir()


def _is_table(path: Path, options: Options) -> bool:
    """A text file whose header names more than a path and a label is a table, and not a list."""
    header = tables.header_of(path, options)
    bare = not options.labelled and not lists.is_list(path, options)
    return bare or len(header) > 2 or (len(header) == 2 and not lists.is_list(path, options))
