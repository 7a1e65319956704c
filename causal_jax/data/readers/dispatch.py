"""Recognising what a source is, and handing it to its reader."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.data.readers import archives, files, folders, lists, manifests, tables, tfds
from causal_jax.data.readers.examples import Example, assemble
from causal_jax.data.readers.features import read_npz
from causal_jax.data.readers.files import Tree
from causal_jax.data.readers.options import Columns, Options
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
    with recording() as said:
        if isinstance(source, Dataset | tuple):
            if options.columns:
                raise InputError("the data is already in memory, and has no columns to choose from")
            data = source if isinstance(source, Dataset) else Dataset.from_arrays(*source)
        else:
            data = read_place(source, options, own_splits=splits is None)
        if len(used := np.unique(data.domains)) < len(data.domain_names):
            data = data.only(data.domain_names[domain] for domain in used)
        if splits is not None:
            data = lists.apply_splits(data, storage.as_path(splits), options)
    if not (said or options.account):
        return data
    notes, reading = (*data.notes, *said), (*data.reading, *options.account)
    return dataclasses.replace(data, notes=notes, reading=reading)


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
        return _read_folder(path, options, own_splits)
    if name.endswith(archives.SUFFIXES):
        return _read_folder(archives.unpack(path), options, own_splits)
    if name.endswith((".npz", ".npy")):
        return read_npz(path, options)
    if name.endswith(tables.PARQUET) and _parquet().holds_inputs(path):
        return _parquet().read_parquet([path], path.stem, options)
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


def _read_folder(folder: Path, options: Options, own_splits: bool) -> Dataset:
    name, inner = folder.resolve().name, files.innermost(folder)
    if tfds.is_prepared(inner):
        return tfds.read_tfds(f"{tfds.PREFIX}{inner}", options)
    if subset := lists.lists_in(inner / "splits_mini", options):
        warn(f"only the images listed in {inner / 'splits_mini'} are read")
        return assemble(lists.read_lists(subset, options, root=inner), name)
    tree = files.walk(folder)
    shards = [path for path in tree.named(*tables.PARQUET) if _parquet().holds_inputs(path)]
    if shards and len({route[:-1] for route in tree.images if route[1:]}) < 2:
        files.warn_skipped(tree.images, "image", "beside the Parquet files")
        return _parquet().read_parquet(shards, name, options)
    if shards:
        warn(f"the images are read, and not {shards[0]}; to use that, give its folder as the data")
    if not options.labelled:
        return assemble(folders.unlabelled(tree), name)
    for shard in shards:
        tree = tree.without(shard)
    split_lists = lists.lists_in(inner / "splits", options)
    if not any(lists.is_list(path, options) for path in split_lists):
        return assemble(_examples(tree, options), name)
    data = assemble(_examples(tree.without(inner / "splits"), options), name)
    return lists.apply_splits(data, inner / "splits", options) if own_splits else data


def _examples(tree: Tree, options: Options) -> list[Example]:
    """Folders give the labels if they name domains and classes; else tables or lists do."""
    if folders.names_domains_and_classes(tree) and not options.columns:
        labelled, others = manifests.in_folder(tree.named(*tables.SUFFIXES), options, strict=False)
        for manifest in (*labelled, *others):
            warn(f"the folders give the labels; {manifests.advice(manifest, options)}")
        return folders.read_tree(tree, options)
    labelled, others = manifests.in_folder(tree.named(*tables.SUFFIXES), options)
    advice = [manifests.advice(manifest, options) for manifest in others]
    listings = [path for path in tree.named(*lists.SUFFIXES) if lists.is_list(path, options)]
    if labelled:
        examples = manifests.examples_in(labelled, tree.root, options)
    elif listings and not options.columns:
        examples = lists.read_lists(listings, options)
    else:
        try:
            examples = folders.read_tree(tree, options)
        except InputError as error:
            raise InputError(". ".join([*advice, str(error)])) from None
    for text in advice:
        warn(text)
    return _with_the_unlisted(examples, tree, options) if labelled or listings else examples


def _with_the_unlisted(examples: list[Example], tree: Tree, options: Options) -> list[Example]:
    """Adds the splits that are arranged by class, as when only `val` has a list."""
    inside = [Path(os.path.relpath(str(e.file), tree.root)).as_posix() for e in examples]
    listed = set(inside)
    left = [route for route in tree.images if "/".join(route) not in listed]
    placed = [example._replace(path=path) for example, path in zip(examples, inside, strict=True)]
    if more := folders.in_class_folders(tree, left, placed):
        options.account.append(
            f"images that are not listed get their class from their folder, such as {more[0].path}"
        )
        subsets = (folders.split_of(example.path.split("/")) for example in placed)
        pairs = zip(placed, subsets, strict=True)
        examples = [e._replace(about=e.about._replace(subset=s)) for e, s in pairs] + more
        listed |= {example.path for example in more}
    left = [route for route in left if "/".join(route) not in listed]
    files.warn_skipped(left, "image", "that no manifest or list gives a label")
    return examples


def _parquet() -> Any:
    from causal_jax.data.readers import parquet  # PyArrow is slow to import.

    return parquet
