"""Rows whose cells may be images or vectors: of Parquet, JSON, Arrow or Python objects."""

import contextlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from causal_jax._internal import storage
from causal_jax.data.images import to_pillow
from causal_jax.data.readers import columns, names
from causal_jax.data.readers.cells import Table, key, named
from causal_jax.data.readers.options import Options
from causal_jax.data.record import check_inputs
from causal_jax.data.spool import Spool, Spooled

INPUTS = ("features", "embedding", "embeddings", "image", "img")
"""The names of columns that may hold the inputs themselves. They win over a column of paths."""
BATCH = 64

RowCells = Mapping[str, Any]


def table_of(source: object, records: Iterable[RowCells], options: Options) -> Table:
    """Images go to a temporary file as they come, so that they need not fit in memory."""
    spool, wanted = Spool(), (key(options.columns.get("path", "image")), *INPUTS)
    holders: dict[str, None] = {}

    def held(name: str, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        value = _plain(value, spool, is_input=key(name) in wanted)
        if isinstance(value, Spooled | np.ndarray):
            holders[name] = None
        return value

    rows = ({str(name): held(str(name), value) for name, value in r.items()} for r in records)
    table = Table.of_records(source, rows)
    ranked = [name for spelling in wanted for name in holders if key(name) == spelling]
    table.content = next(map(table.header.index, [*ranked, *holders]), None)
    return table


def _plain(value: Any, spool: Spool, *, is_input: bool) -> Any:
    """An image as a `Spooled` file or a path, a vector as an array, and all else as Python's."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict):
        if value.keys() <= {"bytes", "path"}:  # As Hugging Face Datasets stores an image.
            content, path = value.get("bytes"), value.get("path")
            return path if content is None else spool.add(content, path or "")
        return value.get("label", value)  # FiftyOne keeps a confidence beside each label.
    if isinstance(value, Image.Image):
        return spool.add(_encoded(ImageOps.exif_transpose(value)))
    if not is_input:
        return value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, bytes):
        return spool.add(value)
    if (array := np.asarray(value)).ndim < 2:
        return array if array.ndim else array.item()
    is_planar = array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] not in (1, 3)
    pixels = check_inputs([np.moveaxis(array, 0, 2) if is_planar else array])[0]
    return spool.add(_encoded(to_pillow(pixels)))


def _encoded(image: Image.Image) -> bytes:
    """Without loss. PNG is the smaller, and TIFF takes any mode."""
    kind = "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
    image.save(file := io.BytesIO(), kind, compress_level=1)
    return file.getvalue()


def in_split(records: Iterable[RowCells], split: str) -> Iterator[RowCells]:
    """With a column that names the split, unless they have their own."""
    has_one = None
    for record in records:
        has_one = "split" in columns.candidates(list(record)) if has_one is None else has_one
        yield record if has_one or not split else {**record, "split": split}


def of_arrow(batches: Iterable[Any], schema: Any) -> Iterator[RowCells]:
    """The rows of Arrow's batches, with the names that Hugging Face Datasets keeps for classes."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    features = {n: f for n, f in about.get("features", {}).items() if isinstance(f, dict)}
    classes = {name: f.get("feature", f).get("names") for name, f in features.items()}
    for batch in batches:
        cells = {}
        for name in (name for name in batch.schema.names if not name.startswith("__index_level")):
            kind, column = str(batch[name].type), batch[name]
            is_vector = key(name) in INPUTS and kind.count("list<") == 1 and "ext" not in kind
            values = column.to_numpy(zero_copy_only=False) if is_vector else column.to_pylist()
            if shape := getattr(column.type, "shape", None):  # A tensor comes flat.
                values = [np.reshape(value, shape) for value in values]
            cells[name] = [named(value, classes.get(name)) for value in values]
        yield from (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))


def of_parquet(shards: Sequence[Path]) -> Iterator[RowCells]:
    """Where there are several, their names may give the splits, as on the hub."""
    import pyarrow.parquet  # It is slow to import.

    subsets = [names.subset_in(s.stem)[1] or names.subset_in(s.parent.name)[1] for s in shards]
    for shard, subset in zip(shards, subsets, strict=True):
        try:
            with pyarrow.parquet.ParquetFile(shard, buffer_size=2**20, pre_buffer=False) as file:
                records = of_arrow(file.iter_batches(BATCH), file.schema_arrow)
                yield from in_split(records, subset.name if subset and len({*subsets}) > 1 else "")
        except (pyarrow.ArrowException, OSError) as error:
            raise storage.damaged(shard, "a Parquet file") from error


def holds_inputs(shard: Path) -> bool:
    """Whether a Parquet file has the images or the vectors, and not only their paths."""
    with contextlib.closing(of_parquet([shard])) as records:  # type: ignore[type-var]
        return table_of(shard, [next(records, {})], Options()).content is not None
