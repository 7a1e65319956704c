"""Parquet files, and above all those that hold their images or feature vectors themselves."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from causal_jax._internal import storage
from causal_jax.data.readers import columns, examples, names
from causal_jax.data.readers.columns import Table
from causal_jax.data.readers.examples import Annotation, assemble
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.spool import spool
from causal_jax.data.record import Dataset, check_inputs
from causal_jax.errors import InputError

_INPUTS = ("features", "embedding", "embeddings", "image", "img")
"""Columns that may hold the inputs themselves. They win over a column of paths."""

_Row = tuple[Any, str | None, Annotation]


def holds_inputs(shard: Path) -> bool:
    """Whether a file has a column of images or vectors, and not only of their paths."""
    with _opened(shard) as file:
        return _content(file.schema_arrow) is not None


def table_of(shard: Path) -> Table:
    """Every column but that of the inputs, which is left empty."""
    with _opened(shard) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        content, known = _content(schema), _class_names(schema)
        held = file.read([name for name in schema.names if name != content]).to_pydict()
    cells = [
        [columns.named(v, known.get(n)) for v in held.get(n, [None] * rows)] for n in schema.names
    ]
    return Table(shard, schema.names, cells, [f"row {row + 1} of {shard}" for row in range(rows)])


def read_parquet(shards: Sequence[Path], name: str, options: Options) -> Dataset:
    """The examples in all of `shards`. Their file names may give the splits, as on the hub."""
    with _opened(shards[0]) as first:
        schema = first.schema_arrow
    rows = _rows(shards, str(_content(schema)), options)
    if "list" not in str(schema.field(_content(schema)).type):
        return assemble(spool(rows), name)
    vectors, paths, about = zip(*rows, strict=True)
    try:
        z = np.array(vectors, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the vectors in {shards[0]} must be numbers, all of one length"
        ) from error
    return examples.numbered(check_inputs(z), paths if all(paths) else None, about, name)


def _content(schema: pa.Schema) -> str | None:
    for field in schema:
        holds = pa.types.is_nested(field.type) or "binary" in str(field.type)
        if holds and columns.key(field.name) in _INPUTS:
            return field.name
    return None


def _rows(shards: Sequence[Path], content: str, options: Options) -> Iterator[_Row]:
    subsets = [names.subset_in(s.stem)[1] or names.subset_in(s.parent.name)[1] for s in shards]
    labelled = 0
    for shard, subset in zip(shards, subsets, strict=True):
        table = table_of(shard)
        if content not in table.header:
            raise InputError(
                f"{shard} lacks the column {content!r} that the other Parquet files have; keep "
                "one dataset in a folder"
            )
        inputs = [table.header.index(content)]
        paths: Sequence[str] = [""] * len(table.places)
        at = columns.choose(table, "path", options, inputs)
        if at is not None and at not in inputs:
            paths, inputs = table.text(at), [*inputs, at]
        defaults = {"split": subset.name} if subset and len(set(subsets)) > 1 else {}
        if any(map(options.pattern, options.columns)):
            paths = [
                _unpacked(value, path)[1]
                for value, path in zip(_values(shard, content), paths, strict=True)
            ]
        found = columns.annotations(table, paths, options, inputs, defaults)
        for place, value, path, about in zip(
            table.places, _values(shard, content), paths, found, strict=True
        ):
            if value is None:
                raise InputError(f"{place} has no {content}; fill it in, or remove the row")
            if about:
                labelled += 1
                yield *_unpacked(value, path), about
    if not labelled:
        raise InputError(f"{shards[0]} has no labelled rows; give a file that has some")


def _values(shard: Path, column: str) -> Iterator[Any]:
    with _opened(shard) as file:
        for batch in file.iter_batches(64, columns=[column]):
            yield from batch.column(0).to_pylist()


def _unpacked(value: Any, path: str) -> tuple[Any, str]:
    """An image with no bytes is kept, to be reported with all other unreadable images."""
    if isinstance(value, dict):
        return value.get("bytes") or b"", value.get("path") or path
    return value, path


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names that Hugging Face Datasets stores for numbered columns."""
    try:
        described = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {column: f["names"] for column, f in described.items() if "names" in f}
    except (TypeError, KeyError, ValueError):
        return {}


@contextlib.contextmanager
def _opened(shard: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(shard, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise storage.damaged(shard, "a Parquet file") from error
