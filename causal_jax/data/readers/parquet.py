"""Parquet files that hold images, the paths of images, or feature vectors."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from causal_jax._internal import storage
from causal_jax._internal.wording import count, warn
from causal_jax.data.readers import columns, features, names, text
from causal_jax.data.readers.examples import Annotation, Example, assemble
from causal_jax.data.readers.spool import spool
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

_INPUTS = ("features", "embedding", "embeddings", "image", "img")
"""Columns that may hold the inputs themselves. They win over a column of paths."""


class _Row(NamedTuple):
    content: Any
    path: str | None
    annotation: Annotation


def read_parquet(shards: Sequence[Path], name: str) -> Dataset:
    """The examples in all of `shards`. Their file names may give the splits, as on the hub."""
    with _opened(shards[0]) as first:
        schema = first.schema_arrow
    found = _columns(schema, shards[0])
    rows = _all_rows(shards, found)
    if "content" not in found:
        return assemble(_from_paths(list(rows), shards[0]), name)
    if "list" in str(schema.field(found["content"]).type):
        return _from_vectors(list(rows), shards[0], name)
    return assemble(spool(map(_image, rows)), name)


def _columns(schema: pa.Schema, shard: Path) -> dict[str, str]:
    """The column that plays each role. `content` is that of the images or the vectors."""
    found = columns.match(schema.names)
    for position, field in enumerate(schema):
        holds_inputs = pa.types.is_nested(field.type) or "binary" in str(field.type)
        if holds_inputs and columns.key(field.name) in _INPUTS:
            found = {role: at for role, at in found.items() if at != position}
            found["content"] = position
            break
    columns.check(schema.names, found, shard)
    return {role: schema.names[position] for role, position in found.items()}


def _all_rows(shards: Sequence[Path], found: dict[str, str]) -> Iterator[_Row]:
    parts = [names.part_in(s.stem)[1] or names.part_in(s.parent.name)[1] for s in shards]
    needed = "content" if "content" in found else "path"
    labelled = unlabelled = 0
    for shard, part in zip(shards, parts, strict=True):
        defaults = {"split": part.name} if part and len(set(parts)) > 1 else {}
        for place, row in _rows(shard, found):
            if row[needed] is None:
                raise InputError(f"{place} has no {found[needed]}; fill it in, or remove the row")
            if row["label"] is columns.UNLABELLED:
                unlabelled += 1
                continue
            labelled += 1
            content, path = row.pop("content", None), row.pop("path", None)
            path = None if path is None else text.clean_path(str(path))
            yield _Row(content, path, columns.annotation(defaults | row, place))
    if not labelled:
        raise InputError(f"{shards[0]} has no labelled rows; give a file that has some")
    if unlabelled:
        warn(f"skipped {count(unlabelled, 'row')} with no label (-1)")


def _rows(shard: Path, found: dict[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    with _opened(shard) as file:
        if missing := set(found.values()) - set(file.schema_arrow.names):
            raise InputError(
                f"{shard} lacks the column {min(missing)!r} that the other Parquet files have; "
                "keep one dataset in a folder"
            )
        known = _class_names(file.schema_arrow)
        batches = file.iter_batches(64, columns=list(found.values()))
        for number, record in enumerate((r for batch in batches for r in batch.to_pylist()), 1):
            row = {role: columns.named(record[c], known.get(c)) for role, c in found.items()}
            yield f"row {number} of {shard}", row


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names that Hugging Face Datasets stores for numbered columns."""
    try:
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {column: f["names"] for column, f in described.items() if "names" in f}
    except (TypeError, KeyError, ValueError):
        return {}


def _image(row: _Row) -> tuple[bytes, str | None, Annotation]:
    """An image with no bytes is kept, to be reported with all other unreadable images."""
    if isinstance(row.content, bytes):
        return row
    return row.content.get("bytes") or b"", row.content.get("path") or row.path, row.annotation


def _from_paths(rows: Sequence[_Row], shard: Path) -> list[Example]:
    folder, paths = shard.absolute().parent, [str(row.path) for row in rows]
    located = text.locate(paths, [folder, folder / "images", folder.parent], shard)
    triples = zip(located, text.relative(paths, folder), rows, strict=True)
    return [Example(file, path, *row.annotation) for file, path, row in triples]


def _from_vectors(rows: Sequence[_Row], shard: Path, name: str) -> Dataset:
    vectors, paths, annotations = zip(*rows, strict=True)
    labels, domains, parts, groups = zip(*annotations, strict=True)
    try:
        arrays = {"features": np.array(vectors, np.float32)}
    except (TypeError, ValueError) as error:
        raise InputError(f"the vectors in {shard} must be numbers, all of one length") from error
    arrays |= {"labels": np.array(labels), "domains": np.array(domains)}
    if all(paths):
        arrays["paths"] = np.array(paths)
    if any(parts):
        arrays["parts"] = np.array(parts, np.int8)
    if any(groups):
        arrays["groups"] = np.array([group or f"\n{row}" for row, group in enumerate(groups)])
    return features.from_columns(arrays, name)


@contextlib.contextmanager
def _opened(shard: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(shard, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise storage.damaged(shard, "a Parquet file") from error
