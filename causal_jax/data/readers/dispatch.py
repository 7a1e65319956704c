"""Recognising what a source is, and handing it to its reader."""

import os
from pathlib import Path
from typing import Any

from causal_jax._internal.wording import some, warn
from causal_jax.data.readers import archives, files, folders, lists, manifests, tfds
from causal_jax.data.readers.examples import Example, assemble
from causal_jax.data.readers.features import read_features
from causal_jax.data.readers.files import Tree
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

KINDS = (
    "a folder of images, a zip or tar archive, a CSV manifest, a list file, a Parquet file, "
    "a features file (.npz) or tfds:NAME"
)
_PARQUET = (".parquet", ".pq")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


Data = str | os.PathLike | Dataset | tuple[Any, ...]
"""A path or a `tfds:` name, a `Dataset`, or `(inputs, labels)` or `(inputs, labels, domains)`."""


def read(source: Data, *, splits: str | os.PathLike | None = None) -> Dataset:
    """Reads labelled examples from one or more domains.

    Whatever is skipped or interpreted is reported with a `DataWarning`.

    Args:
        source: a folder, a zip or tar archive, a CSV manifest, a list file, a Parquet file,
            a features file or `tfds:NAME`.
        splits: a folder of split lists, such as `photo_train.txt`. It replaces any `splits`
            folder that the data has.
    """
    if isinstance(source, Dataset):
        data = source
    elif isinstance(source, tuple):
        data = Dataset.from_arrays(*source)
    elif str(source).startswith(tfds.PREFIX):
        data = tfds.read_tfds(str(source))
    else:
        data = _read_path(Path(source).expanduser(), own_splits=splits is None)
    return data if splits is None else lists.apply_splits(data, Path(splits).expanduser())


def _read_path(path: Path, *, own_splits: bool) -> Dataset:
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on some names.)
        raise InputError(f"{path} does not exist; give {KINDS}")
    if not os.access(path, os.R_OK):
        raise InputError(f"can't read {path}; check its permissions")
    name = path.name.lower()
    if path.is_dir():
        return _read_folder(path, own_splits=own_splits)
    if name.endswith(archives.SUFFIXES):
        return _read_folder(archives.unpack(path), own_splits=own_splits)
    if name.endswith((".npz", ".npy")):
        return read_features(path)
    if name.endswith(_PARQUET):
        return _read_parquet([path], path.stem)
    if name.endswith(manifests.SUFFIXES + lists.SUFFIXES):
        return assemble(_read_text(path), path.stem)
    if name.endswith(_SPREADSHEETS):
        raise InputError(f"{path} is a spreadsheet; save it as CSV, and give that file")
    raise InputError(f"can't tell what {path} holds from its name; give {KINDS}")


def _read_text(path: Path) -> list[Example]:
    is_csv = path.suffix.lower() in manifests.SUFFIXES
    if is_csv or (not lists.is_list(path) and manifests.is_manifest(path)):
        return manifests.read_manifests([path], path.parent)
    return lists.read_lists([path])


def _read_folder(folder: Path, *, own_splits: bool) -> Dataset:
    name, inner = folder.resolve().name, files.innermost(folder)
    if tfds.is_prepared(inner):
        return tfds.read_tfds(f"{tfds.PREFIX}{inner}")
    if subset := lists.lists_in(inner / "splits_mini"):
        warn(f"only the images listed in {inner / 'splits_mini'} are read")
        return assemble(lists.read_lists(subset, root=inner), name)
    tree = files.walk(folder)
    if not tree.images and (shards := tree.named(*_PARQUET)):
        return _read_parquet(shards, name)
    if not any(map(lists.is_list, lists.lists_in(inner / "splits"))):
        return assemble(_examples(tree), name)
    data = assemble(_examples(tree.without(inner / "splits")), name)
    return lists.apply_splits(data, inner / "splits") if own_splits else data


def _examples(tree: Tree) -> list[Example]:
    """Folders give the labels if they name domains and classes; else manifests or lists do."""
    tables = [path for path in tree.named(*manifests.SUFFIXES) if manifests.is_manifest(path)]
    if folders.names_domains_and_classes(tree):
        if tables:
            warn(f"the folders give the labels; to use {some(tables, 2)}, give it as the data")
        return folders.read_tree(tree)
    if tables:
        examples = manifests.read_manifests(tables, tree.root)
    elif listings := [path for path in tree.named(*lists.SUFFIXES) if lists.is_list(path)]:
        examples = lists.read_lists(listings)
    else:
        return folders.read_tree(tree)
    listed = {os.path.relpath(str(example.file), tree.root) for example in examples}
    left = [route for route in tree.images if os.sep.join(route) not in listed]  # noqa: PTH118
    files.warn_skipped(left, "image", "that no manifest or list names")
    return examples


def _read_parquet(shards: list[Path], name: str) -> Dataset:
    from causal_jax.data.readers.parquet import read_parquet  # PyArrow is slow to import.

    return read_parquet(shards, name)
