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
    files,
    folders,
    grouping,
    lists,
    manifests,
    memory,
    records,
    tables,
    tasks,
    tfds,
)
from causal_jax.data.readers.examples import assemble
from causal_jax.data.readers.features import read_npz
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.readers.layouts import read_folder
from causal_jax.data.readers.options import POSITIVE, Columns, Options
from causal_jax.data.readers.paths import Finder
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

KINDS = (
    "a folder of images, a zip or tar archive, a table (CSV, TSV, JSON, Parquet or a spreadsheet), "
    "a list file, a features file (.npz) or tfds:NAME"
)
ARRAYS = (".npz", ".npy")

Data = Any
"""A path or a `tfds:` name, a `Dataset`, or any of `memory.KINDS`."""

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
        source: a folder, a zip or tar archive, a table, a list file, a features file or
            `tfds:NAME`. Or, in memory, a data frame, a Hugging Face dataset, a sequence of
            `(image, label)` or of paths, or `(inputs, labels, domains)`.
        splits: a folder of split lists, such as `photo_train.txt`. It replaces any `splits`
            folder that the data has.
        columns: the column that holds the `path`, `label`, `domain`, `split` or `group`, such as
            `{"label": "diagnosis"}`. A pattern such as `{}_*.jpg` takes it from the file's name.
        encoding: of text files that are not Unicode.
    """
    return read_with(source, Options.checked(columns, encoding), splits)


def read_with(source: Data, options: Options, splits: str | os.PathLike | None) -> Dataset:
    """`read`, which leaves in the options' `account` how it read the data."""
    positive, options = options.listed(POSITIVE), options.without(POSITIVE)
    with recording() as said:
        data = read_any(source, options, own_splits=splits is None)
        if len(used := np.unique(data.domains)) < len(data.domain_names):
            data = data.only(data.domain_names[domain] for domain in used)
        if splits is not None:
            data = lists.apply_splits(data, storage.as_path(splits), options)
        if not isinstance(source, Dataset):
            data = grouping.with_tags_and_groups(data, options)
    if positive:
        tasks.refuse_many(data)
        data = tasks.against_the_rest(data, positive)
    return dataclasses.replace(data, notes=(*data.notes, *said)) if said else data


def read_any(source: Data, options: Options, *, own_splits: bool = False) -> Dataset:
    """The examples as their source gives them, before any groups are looked for."""
    if isinstance(source, str | os.PathLike):
        return _read_place(source, options, own_splits)
    if isinstance(source, Dataset) or (memory.is_columns(source) and memory.is_array(source[0])):
        if options.columns and options.labelled:
            raise InputError("arrays have no columns to choose from; leave out `columns`")
        return source if isinstance(source, Dataset) else Dataset.from_arrays(*source)
    if listed := memory.paths_in(source):
        return assemble(folders.read_tree(files.tree_of(listed), options), "data")
    table = records.table_of(memory.NAME, memory.records_of(source), options)
    here = Finder(memory.NAME, [Path.cwd()], searching=False)
    return assemble(manifests.read_rows(table, here, options), "data")


def _read_place(source: str | os.PathLike, options: Options, own_splits: bool) -> Dataset:
    if str(source).startswith(tfds.PREFIX):
        return tfds.read_tfds(str(source), options)
    name = (path := storage.as_path(source)).name.lower()
    if name.endswith((*tables.SUFFIXES, *lists.SUFFIXES)):
        storage.refresh(path.parent)  # The images that it names are beside it.
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on some names.)
        raise InputError(f"{storage.shown(path)} does not exist; give {KINDS}")
    if not os.access(path, os.R_OK):
        raise InputError(f"can't read {path}; check its permissions")
    if path.is_dir():
        return read_folder(path, options, own_splits)
    if name.endswith(archives.SUFFIXES):
        return read_folder(archives.unpack(path), options, own_splits)
    if any(path.stem.lower() == each.table for each in KNOWN):
        return read_folder(path.parent, options, own_splits)
    if name.endswith(ARRAYS):
        return read_npz(path, options)
    if name.endswith(lists.SUFFIXES) and not _is_table(path, options):
        return assemble(lists.read_lists([path], options), path.stem)
    if name.endswith(tables.SUFFIXES + lists.SUFFIXES):
        table = tables.read_table(path, options)
        is_vague = path.stem.lower() in _OF_A_FOLDER and table.content is None
        data = manifests.read_rows(table, Finder.beside(path), options)
        return assemble(data, path.absolute().parent.name if is_vague else path.stem)
    files.refuse_volumes([name], path)
    raise InputError(f"can't tell what {path} holds from its name; give {KINDS}")


def holds_many(source: str | os.PathLike) -> bool:
    """Whether `source` is something to read with `read_any`, and not a single image."""
    kinds = (*archives.SUFFIXES, *tables.SUFFIXES, *lists.SUFFIXES, *ARRAYS)
    named = str(source).startswith(tfds.PREFIX) or str(source).lower().endswith(kinds)
    return named or storage.as_path(source).is_dir()


def _is_table(path: Path, options: Options) -> bool:
    """A text file whose header names more than a path and a label is a table, and not a list."""
    header, is_list = tables.header_of(path, options), lists.is_list(path, options)
    return len(header) > 2 or (not is_list and (len(header) == 2 or not options.labelled))
