"""Datasets that TensorFlow Datasets has prepared on this machine. Reading needs no TensorFlow.

A source is `tfds:NAME[/CONFIG][:VERSION][@FIELD]` or `tfds:FOLDER[@FIELD]`, where `FIELD` holds
the domain. Only the folder is read, so nothing is looked up or downloaded.
"""

import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import some
from causal_jax.data.decoding import Held, decode
from causal_jax.data.readers import manifests, names, records
from causal_jax.data.readers.cells import UNLABELLED, named
from causal_jax.data.readers.examples import assemble
from causal_jax.data.readers.options import Options
from causal_jax.data.readers.paths import Finder
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError, unknown

PREFIX = "tfds:"


def is_prepared(folder: Path) -> bool:
    """Whether TFDS wrote `folder`."""
    return all((folder / name).is_file() for name in ("dataset_info.json", "features.json"))


def read_tfds(source: str, options: Options) -> Dataset:
    """All labelled examples, with the parts that the names of their splits give."""
    builder, domain = _open(source)
    chosen = ({"domain": domain} if domain else {}) | dict(options.columns)
    if (keys := builder.info.supervised_keys) and "label" not in builder.info.features:
        chosen = {"label": keys[1]} | chosen
    options, splits = dataclasses.replace(options, columns=chosen), builder.info.splits
    subsets = {split: names.subset_named(split) * (len(splits) > 1) for split in splits}
    rows = (
        row
        for split, subset in subsets.items()
        for row in records.in_split(_rows(builder, split), Subset(subset).name if subset else "")
    )
    table, nowhere = records.table_of(source, rows, options), Finder(source, [Path()], False)
    return assemble(manifests.read_rows(table, nowhere, options), builder.name)


def read_digits(source: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    """One split of a dataset like MNIST, in its stored order: `[n, size, size]` and `[n]`."""
    builder, _ = _open(source)
    if split not in builder.info.splits:
        raise unknown(f"split of {source}", split, builder.info.splits)
    described = dict(builder.info.features.items())
    shape = getattr(described.get("image"), "shape", (None,))
    classes = getattr(described.get("label"), "names", None)
    if None in shape or shape != (shape[0], shape[0], 1) or not classes:
        raise InputError(f"{source} does not hold square grey images with classes; use tfds:mnist")
    rows = [row for row in _rows(builder, split) if row["label"] is not UNLABELLED]
    images = [np.asarray(decode(Held(source, row["image"]["bytes"])))[..., 0] for row in rows]
    return np.stack(images), np.array([classes.index(row["label"]) for row in rows])


def _open(source: str) -> tuple[Any, str | None]:
    name, *field = re.split(r"@(?=\w+$)", source.removeprefix(PREFIX))
    folder = _locate(name)
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise InputError(
            f"reading {source} needs tensorflow-datasets; run pip install '.[tfds]' in the checkout"
        ) from error
    try:
        return tfds.builder_from_directory(folder), field[0] if field else None
    except Exception as error:  # TFDS and protobuf raise many kinds of error on damaged files.
        raise InputError(f"TFDS can't open {folder} ({error}); prepare it again") from error


def _locate(name: str) -> Path:
    if is_prepared(folder := Path(name).expanduser()):
        return folder.absolute()
    home = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    base, _, version = name.partition(":")
    versions = (home / base).glob(f"**/{version or '*.*.*'}/dataset_info.json")
    found = [p.parent for p in versions if re.fullmatch(r"[\d.]+", p.parent.name)]
    if not found:
        raise InputError(
            f"TFDS has not prepared {name!r} in {home}; run `tfds build {name}`, which needs "
            "TensorFlow, or set TFDS_DATA_DIR to the folder that holds it"
        )
    if len(configs := sorted({os.path.relpath(p.parent, home) for p in found})) > 1:
        raise InputError(f"{PREFIX}{name} could be any of {some(configs)}; name one")
    return max(found, key=lambda path: [int(number) for number in path.name.split(".")])


def _rows(builder: Any, split: str) -> Iterator[dict[str, Any]]:
    """The fields that have one value. An image stays encoded."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

    total = builder.info.splits[split].num_examples
    with progress.bar(f"reading {builder.name}, {split}", total) as advance:
        for record in _records(builder, split):
            stored, row = tf_example_pb2.Example.FromString(record).features.feature, {}
            for name, field in builder.info.features.items():
                kind = stored[name].WhichOneof("kind")
                if len(values := getattr(stored[name], kind).value if kind else []) == 1:
                    value = named(values[0], getattr(field, "names", None))
                    is_image = isinstance(field, tfds.features.Image)
                    row[name] = {"bytes": value} if is_image else value
            advance(1)
            yield row


def _records(builder: Any, split: str) -> Iterator[bytes]:
    """The serialised examples. `data_source` reads every format but TFRecord, the default."""
    import tensorflow_datasets as tfds

    info = builder.info
    if info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        for shard in info.splits[split].file_instructions:
            yield from _tfrecords(Path(shard.filename), shard.examples_in_shard)
        return
    try:
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        source = builder.as_data_source(split, deserialize_method=raw)
        for start in range(0, len(source), 256):
            yield from source.__getitems__(range(start, min(start + 256, len(source))))
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"can't read {builder.data_dir} ({error}); prepare it again") from error


def _tfrecords(shard: Path, examples: int) -> Iterator[bytes]:
    """Each record is its length in 8 bytes, a checksum in 4, its content, and another checksum."""
    if not shard.is_file():
        raise InputError(f"{shard} is missing; prepare the dataset again")
    left = shard.stat().st_size
    with shard.open("rb") as file:
        for _ in range(examples):
            length = int.from_bytes(file.read(12)[:8], "little")
            if (left := left - length - 16) < 0:
                raise storage.damaged(shard, "a TFRecord file")
            yield file.read(length + 4)[:length]
