"""Recognising how a folder holds its examples: as shards, by a table or lists, or by its tree."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.data.images import Images
from causal_jax.data.readers import (
    archives,
    columns,
    files,
    folders,
    joined_tables,
    lists,
    manifests,
    names,
    patients,
    records,
    tables,
    tfds,
    webdataset,
)
from causal_jax.data.readers.examples import assemble, numbered
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.known import KNOWN
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.paths import Finder
from causal_jax.data.readers.table_rows import dataset_of
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError


def read_folder(folder: Path, options: Options, own_splits: bool) -> Dataset:
    """With `own_splits`, the lists in a folder called `splits` are applied."""
    name, inner = folder.resolve().name, files.innermost(folder)
    if tfds.is_prepared(inner):
        return tfds.read_tfds(f"{tfds.PREFIX}{inner}", options)
    for chosen in (inner / each.subset for each in KNOWN if each.subset):
        if found := lists.lists_in(chosen, options):
            warn(f"only the images listed in {chosen} are read")
            return assemble(lists.read_lists(found, options, root=inner), name)
    tree = files.walk(folder)
    if not tree.images and (packed := tree.named(".tar", ".tar.gz", ".tgz")):
        trees = {p.relative_to(folder).as_posix(): files.walk(archives.unpack(p)) for p in packed}
        if manifest := webdataset.manifest_of(trees, options):
            return assemble(dataset_of(manifest, options), name)
    shards = list(filter(records.holds_inputs, tree.named(*tables.PARQUET)))
    if shards and len({route[:-1] for route in tree.images if route[1:]}) < 2:
        files.warn_skipped(tree.images, "image", "beside the Parquet files")
        table = records.table_of(folder, records.of_parquet(shards), options)
        return assemble(manifests.read_rows(table, Finder.beside(shards[0]), options), name)
    if shards:
        warn(f"the images are read, and not {shards[0]}; to use that, give its folder as the data")
    if not options.labelled:
        return folders.read_tree(tree, options)
    has_splits = any(lists.is_list(p, options) for p in lists.lists_in(inner / "splits", options))
    tree = tree.without(*shards, *[inner / "splits"] * has_splits)
    data = assemble(_examples(tree, options), name)
    return lists.apply_splits(data, inner / "splits", options) if own_splits & has_splits else data


def _examples(tree: Tree, options: Options) -> Dataset:
    """Folders give the labels if they name domains and classes; else tables or lists do."""
    if manifest := joined_tables.manifest_in(tree, options) or webdataset.manifest_of(
        {tree.root.name: tree}, options
    ):
        return dataset_of(manifest, options)
    if found := patients.by_patient(tree, options):
        return found
    is_plain = not (options.columns or patients.are_on_top(tree)) and folders.are_domains(tree)
    labelled, others = manifests.in_folder(tables.in_tree(tree), options, strict=not is_plain)
    if is_plain:
        for each in (*labelled, *others):
            warn(f"the folders give the labels; {manifests.advice(each.table, options)}")
        return folders.read_tree(tree, options)
    advice = [manifests.advice(each.table, options) for each in others]
    listings = [path for path in tree.named(*lists.SUFFIXES) if lists.is_list(path, options)]
    if labelled:
        data = dataset_of(manifests.stacked(labelled, tree.root), options)
    elif listings and not options.columns:
        data = lists.read_lists(listings, options)
    else:
        try:
            patients.refuse_as_classes(data := folders.read_tree(tree, options))
        except InputError as error:
            if not (labelled := [m for m in others if columns.has_labels(m.table, options)]):
                raise InputError(". ".join([*advice, str(error)])) from None
            data, advice = dataset_of(manifests.stacked(labelled, tree.root), options), []
    for text in advice:
        warn(text)
    return _with_the_unlisted(data, tree, options) if labelled or listings else data


def _with_the_unlisted(data: Dataset, tree: Tree, options: Options) -> Dataset:
    """Adds the splits that are arranged by class, as when only `val` has a list."""
    assert isinstance(data.inputs, Images)
    listed = [Path(os.path.relpath(str(file), tree.root)).parts for file in data.inputs.files]
    left, covered = sorted({*tree.images} - {*listed}), set(map(_split_of, listed))
    more: dict[Route, str] = {}
    if len(data.domain_names) == 1 and Subset.ANY not in covered:
        others = (route for route in left if _split_of(route) not in (Subset.ANY, *covered))
        more = {route: step for route in others for step in route[:-1] if step in data.classes}
    left = [route for route in left if route not in more]
    files.warn_skipped(left, "image", "that no manifest or list gives a label")
    if not more:
        return data
    options.account.append("images that are not listed get their class from their folder")
    routes, blanks = [*listed, *more], [""] * len(more)
    roles = {"label": [*np.array(data.classes)[data.labels], *more.values()]}
    roles |= {} if data.group_names is None else {"group": [*data.group_names, *blanks]}
    extras = {name: [*cells, *blanks] for name, cells in data.columns.items()}
    whole = numbered(*tree.listing(routes), roles, list(map(_split_of, routes)), extras)
    return dataclasses.replace(whole, domain_names=data.domain_names)


def _split_of(route: Route) -> Subset:
    """What the first folder that is named like a split says."""
    return next((names.subset_named(s) for s in route[:-1] if names.is_split(s)), Subset.ANY)
