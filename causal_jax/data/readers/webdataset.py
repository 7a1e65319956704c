"""WebDataset: archives in which `NAME.cls` or `NAME.json` describes `NAME.jpg`."""

from collections.abc import Mapping
from pathlib import Path

from causal_jax.data.images import Images
from causal_jax.data.readers import columns, json_tables, names
from causal_jax.data.readers.cells import UNLABELLED, Table
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.table_rows import ImageTable
from causal_jax.data.readers.text import read_text


def manifest_of(shards: Mapping[str, Tree], options: Options) -> ImageTable | None:
    """None unless they are such shards. Their names may give the splits, as `train-003.tar`."""
    if options.labelled and not any(_is_shard(tree, options) for tree in shards.values()):
        return None
    has_splits, records, paths, images = len({*map(names.subset_named, shards)}) > 1, [], [], []
    for name, tree in shards.items():
        subset = names.subset_named(name)
        for route in tree.images:
            record = _record(tree.root, route, options)
            records.append({"split": subset.name} | record if has_splits and subset else record)
            paths.append("/".join([name, *route] if len(shards) > 1 else route))
            images.append(tree.root.joinpath(*route))
    table = Table.of_records(next(iter(shards)), records)
    return ImageTable(Table(table.source, table.header, table.cells, paths), Images(images), paths)


def _is_shard(tree: Tree, options: Options) -> bool:
    """Whether most images have a file beside them that gives their label."""
    beside = {_key(route) for route in tree.others if route[-1].endswith((".cls", ".json"))}
    described = [route for route in tree.images if _key(route) in beside]
    return 2 * len(described) > len(tree.images) and columns.has_labels(
        Table.of_records(tree.root, [_record(tree.root, described[0], options)]),
        options,
        guessing=False,
    )


def _key(route: Route) -> Route:
    """A sample's files share their name up to its first dot."""
    return *route[:-1], route[-1].partition(".")[0]


def _record(root: Path, image: Route, options: Options) -> dict[str, object]:
    stem, record = root.joinpath(*_key(image)), dict[str, object]()
    if (file := stem.with_suffix(".json")).is_file():
        values = json_tables.values_in(read_text(file, options.encoding), file)
        record = next((value for value in values if isinstance(value, dict)), {})
    if (file := stem.with_suffix(".cls")).is_file():
        label = read_text(file, options.encoding).strip()
        record["label"] = UNLABELLED if label == "-1" else label
    return record
