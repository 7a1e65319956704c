"""Recognising how a folder holds its examples: as shards, by a table or lists, or by its tree."""

import os
from pathlib import Path
from typing import Any

from causal_jax._internal.wording import warn
from causal_jax.data.readers import (
    archives,
    celeba,
    columns,
    files,
    folders,
    lists,
    manifests,
    patients,
    tables,
    tfds,
    webdataset,
)
from causal_jax.data.readers.examples import Example, assemble
from causal_jax.data.readers.files import Tree
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError


def read_folder(folder: Path, options: Options, own_splits: bool) -> Dataset:
    name, inner = folder.resolve().name, files.innermost(folder)
    if tfds.is_prepared(inner):
        return tfds.read_tfds(f"{tfds.PREFIX}{inner}", options)
    if subset := lists.lists_in(inner / "splits_mini", options):
        warn(f"only the images listed in {inner / 'splits_mini'} are read")
        return assemble(lists.read_lists(subset, options, root=inner), name)
    tree = files.walk(folder)
    if not tree.images and (packed := tree.named(".tar", ".tar.gz", ".tgz")):
        unpacked = {
            p.relative_to(folder).as_posix(): files.walk(archives.unpack(p)) for p in packed
        }
        if not options.labelled:
            return assemble(
                [e for each in unpacked.values() for e in folders.unlabelled(each)], name
            )
        if any(webdataset.is_shard(each, options) for each in unpacked.values()):
            return assemble(webdataset.read_shards(unpacked, options), name)
    shards = [path for path in tree.named(*tables.PARQUET) if parquet_reader().holds_inputs(path)]
    if shards and len({route[:-1] for route in tree.images if route[1:]}) < 2:
        files.warn_skipped(tree.images, "image", "beside the Parquet files")
        return parquet_reader().read_parquet(shards, name, options)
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
    if celeba.list_in(tree):
        return celeba.read_celeba(tree, options)
    if webdataset.is_shard(tree, options):
        return webdataset.read_shards({tree.root.name: tree}, options)
    if found := patients.by_patient(tree, options):
        return found
    if (
        folders.names_domains_and_classes(tree)
        and not patients.are_named_so(tree)
        and not options.columns
    ):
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
            patients.refuse_as_classes(examples := folders.read_tree(tree, options))
        except InputError as error:
            if many := [m for m in others if columns.has_labels(m.table, options)]:
                return _with_the_unlisted(
                    manifests.examples_in(many, tree.root, options), tree, options
                )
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


def parquet_reader() -> Any:
    from causal_jax.data.readers import parquet  # PyArrow is slow to import.

    return parquet
