"""WebDataset: archives in which `NAME.cls` or `NAME.json` describes `NAME.jpg`."""

import json
from collections.abc import Mapping
from pathlib import Path

from causal_jax.data.readers import columns, names
from causal_jax.data.readers.columns import Table
from causal_jax.data.readers.examples import Example
from causal_jax.data.readers.files import Route, Tree
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.text import read_text
from causal_jax.errors import InputError


def is_shard(tree: Tree, options: Options) -> bool:
    """Whether most images have a file beside them that gives their label."""
    beside = {(_key(route), route[-1].rpartition(".")[2]) for route in tree.others}
    for kind in ("cls", "json"):
        described = [route for route in tree.images if (_key(route), kind) in beside]
        if 2 * len(described) > len(tree.images):
            header = list(_record(tree.root, described[0], options))
            return columns.has_labels(Table(tree.root, header, [[""]] * len(header), [""]), options)
    return False


def read_shards(shards: Mapping[str, Tree], options: Options) -> list[Example]:
    """By their names, which may give the split, as in `train-000003.tar`."""
    images = [(name, tree, route) for name, tree in shards.items() for route in tree.images]
    paths = ["/".join([name, *route] if len(shards) > 1 else route) for name, _, route in images]
    records = [_record(tree.root, route, options) for _, tree, route in images]
    subsets = [names.subset_named(name) for name, _, _ in images]
    if len(set(subsets)) > 1:
        records = [{"split": s.name * bool(s)} | r for s, r in zip(subsets, records, strict=True)]
    header = list(dict.fromkeys(name for record in records for name in record))
    cells = [[record.get(name) for record in records] for name in header]
    found = columns.annotations(Table(next(iter(shards)), header, cells, paths), paths, options, [])
    if not any(found):
        raise InputError(
            f"{next(iter(shards))} has no labelled samples; give a shard that has some"
        )
    return [
        Example(tree.root.joinpath(*route), path, about)
        for (_, tree, route), path, about in zip(images, paths, found, strict=True)
        if about
    ]


def _key(route: Route) -> Route:
    """A sample's files share their name up to its first dot."""
    return *route[:-1], route[-1].partition(".")[0]


def _record(root: Path, image: Route, options: Options) -> dict[str, object]:
    stem, record = root.joinpath(*_key(image)), dict[str, object]()
    if (file := stem.with_suffix(".json")).is_file():
        try:
            record = dict(json.loads(read_text(file, options.encoding)).items())
        except (ValueError, AttributeError):
            raise InputError(f"{file.name} is not a JSON object; mend or remove it") from None
    if (file := stem.with_suffix(".cls")).is_file():
        label = read_text(file, options.encoding).strip()
        record["label"] = columns.UNLABELLED if label == "-1" else label
    return record
