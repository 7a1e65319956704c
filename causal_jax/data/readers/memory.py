"""Data that Python holds: frames, datasets, sequences and arrays.

None of their libraries is imported, as each is known by what it can do.
"""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from causal_jax._internal.wording import some, warn
from causal_jax.data.images import Images
from causal_jax.data.readers import records
from causal_jax.data.readers.cells import named
from causal_jax.data.readers.records import RowCells
from causal_jax.errors import InputError

KINDS = (
    "a path, a table (pandas, Polars, Arrow, or a dict of columns), a Hugging Face dataset, a dict "
    "of those by split, a sequence of (image, label) or of paths, or (inputs, labels) or (inputs, "
    "labels, domains), where the inputs are paths, images or features"
)
NAME = "the data"


def records_of(source: Any) -> Iterator[RowCells]:
    """A mapping for each example."""
    if is_table(source):
        yield from _of_table(source)
    elif isinstance(source, Mapping) and all(map(is_table, source.values())):
        for split, table in source.items():
            yield from records.in_split(_of_table(table), str(split) * (len(source) > 1))
    elif isinstance(source, Mapping):
        yield from _of_columns(source)
    elif is_columns(source):
        named_so = zip(("image", "label", "domain"), source, strict=False)
        yield from _of_columns({name: cells for name, cells in named_so if cells is not None})
    elif _is_sequence(source):
        yield from _of_sequence(source)
    else:
        raise InputError(f"can't read data from a {type(source).__name__}; give {KINDS}")


def is_table(source: Any) -> bool:
    """A series has Arrow's stream too, but no columns."""
    is_frame = hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype")
    return is_frame or (hasattr(source, "with_format") and hasattr(source, "features"))


def is_columns(source: Any) -> bool:
    """Whether it is `(inputs, labels)` or `(inputs, labels, domains)`."""
    if not (isinstance(source, tuple) and len(source) in (2, 3) and _is_sequence(source[0])):
        return False
    if is_table(source[0]) or isinstance(source[0], Images):
        return True
    first, label = _first(source[0]), _first(source[1]) if _is_sequence(source[1]) else None
    is_input = not np.isscalar(first) or isinstance(first, str | bytes)
    return is_input and getattr(label, "ndim", 0) < 2 and not isinstance(label, Image.Image)


def is_array(inputs: Any) -> bool:
    """Whether these are numbers all of one shape, such as features or pixels."""
    if not isinstance(inputs, list | tuple):
        has_array = _is_sequence(inputs) and hasattr(inputs, "__array__")
        return (
            np.asarray(inputs[:1]).dtype.kind in "fiub" if has_array else isinstance(inputs, Images)
        )
    try:
        is_pillow = isinstance(_first(inputs), Image.Image)
        return not is_pillow and np.asarray(inputs).dtype.kind in "fiub"
    except ValueError:  # Their shapes differ.
        return False


def paths_in(source: Any) -> list[str] | None:
    """Its items, if it is a list, an array or a series of nothing but paths."""
    is_listing = isinstance(source, list | tuple) or len(getattr(source, "shape", ())) == 1
    if is_listing and all(isinstance(x, str | os.PathLike) for x in source):
        return list(map(os.fspath, source)) or None
    return None


def _is_sequence(source: Any) -> bool:
    is_indexed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
    return is_indexed and not isinstance(source, str | bytes) and getattr(source, "ndim", 1) > 0


def _items(source: Any) -> Iterator[Any]:
    """PyTorch's datasets promise only their length and an index."""
    if hasattr(source, "__iter__"):
        return iter(source.to_pylist() if hasattr(source, "to_pylist") else source)
    return (source[row] for row in range(len(source)))


def _first(source: Any) -> Any:
    return next(_items(source), None)


def _of_table(table: Any) -> Iterator[RowCells]:
    import pyarrow

    if hasattr(table, "with_format"):  # A Hugging Face dataset, whose images stay encoded.
        schema = table.features.arrow_schema if table.features else pyarrow.schema([])
        return records.of_arrow(table.with_format("arrow").iter(records.BATCH), schema)
    try:
        stream = pyarrow.RecordBatchReader.from_stream(table)
    except (pyarrow.ArrowException, TypeError, ValueError) as error:
        if not hasattr(table, "items"):
            raise InputError(f"can't read the table ({error}); give {KINDS}") from error
        return _of_columns(table)  # pandas may hold what Arrow can't, such as a `Path` or an image.
    pieces = (b.slice(at, records.BATCH) for b in stream for at in range(0, len(b), records.BATCH))
    return records.of_arrow(pieces, stream.schema)


def _of_columns(table: Any) -> Iterator[RowCells]:
    cells = dict(table.items())
    sizes = {name: len(column) if _is_sequence(column) else 0 for name, column in cells.items()}
    if len(set(sizes.values())) > 1 or 0 in sizes.values():
        told = some((f"{size} for {name!r}" for name, size in sizes.items()), 20)
        raise InputError(f"the data has these numbers of values: {told}; give one for each example")
    rows = zip(*map(_items, cells.values()), strict=True)
    return (dict(zip(cells, row, strict=True)) for row in rows)


def _of_sequence(source: Any) -> Iterator[RowCells]:
    """torchvision names its classes, and lists its files, which are read as they are."""
    whole = getattr(source, "dataset", source)
    keeps_its_labels = getattr(whole, "target_transform", None) is None
    classes = getattr(whole, "classes", None) if keeps_its_labels else None
    classes = None if classes is None else list(map(str, classes))
    is_theirs = type(whole).__module__.startswith("torchvision.") and hasattr(whole, "samples")
    if is_theirs and keeps_its_labels and (whole is source or hasattr(source, "indices")):
        if whole.transform is not None:
            warn("the dataset's files are read as they are, without its transform")
        source = [whole.samples[row] for row in getattr(source, "indices", range(len(whole)))]
    for item in _items(source):
        if isinstance(item, tuple | list) and item[1:] and not isinstance(item[0], float | int):
            image, label, *rest = item
            label = named(label.tolist() if hasattr(label, "tolist") else label, classes)
            more = zip((f"item {at}" for at in itertools.count(2)), rest, strict=False)
            yield {"image": image, "label": label, **dict(more)}
        else:
            yield item if isinstance(item, Mapping) else {"image": item}
