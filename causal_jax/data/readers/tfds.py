"""Datasets that TensorFlow Datasets has prepared on this machine. Reading needs no TensorFlow.

A source is `tfds:NAME[/CONFIG][:VERSION][@FIELD]` or `tfds:FOLDER[@FIELD]`, where `FIELD` holds
the domain. Only the folder is read, so nothing is looked up or downloaded.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import progress, storage
from causal_jax._internal.wording import count, listed, some, warn
from causal_jax.data.decoding import decode
from causal_jax.data.readers import columns, names
from causal_jax.data.readers.examples import Annotation, assemble
from causal_jax.data.readers.options import NONE, Options
from causal_jax.data.readers.spool import spool
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError, unknown

PREFIX = "tfds:"


def is_prepared(folder: Path) -> bool:
    """Whether TFDS wrote `folder`."""
    return all((folder / name).is_file() for name in ("dataset_info.json", "features.json"))


def read_tfds(source: str, options: Options) -> Dataset:
    """All labelled examples, with the parts that the names of their splits give."""
    builder, domain = _open(source)
    fields = _fields(builder, ({"domain": domain} if domain else {}) | dict(options.columns))
    options.account.append(
        f"{source} gives {listed(f'the {r} from {f!r}' for r, f in fields.items())}"
    )
    if "domain" not in fields and (unused := set(builder.info.features) - set(fields.values())):
        warn(f"{source} is read as one domain; to part it by {some(sorted(unused))}, add @FIELD")
    rows = (
        row
        for split in builder.info.splits
        for row in _rows(builder, split, fields, options.labelled)
    )
    if not (examples := spool(rows)):
        raise InputError(f"{source} has no labelled examples; choose a dataset that has some")
    return assemble(examples, builder.name)


def read_digits(source: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    """One split of a dataset like MNIST, in its stored order: `[n, size, size]` and `[n]`."""
    builder, _ = _open(source)
    if split not in builder.info.splits:
        raise unknown(f"split of {source}", split, builder.info.splits)
    fields = _fields(builder, {})
    shape = builder.info.features[fields["path"]].shape
    classes = getattr(builder.info.features[fields["label"]], "names", None)
    if None in shape or shape != (shape[0], shape[0], 1) or not classes:
        raise InputError(f"{source} does not hold square grey images with classes; use tfds:mnist")
    index = {columns.cell(name): number for number, name in enumerate(classes)}
    examples = spool(_rows(builder, split, fields))
    images = [np.asarray(decode(example.file))[..., 0] for example in examples]
    return np.stack(images), np.array([index[example.about.label] for example in examples])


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
    found = [p.parent for p in (home / base).rglob("dataset_info.json") if is_prepared(p.parent)]
    found = [p for p in found if re.fullmatch(r"\d+\.\d+\.\d+", p.name) and p.match(version or "*")]
    if not found:
        raise InputError(
            f"TFDS has not prepared {name!r} in {home}; run `tfds build {name}`, which needs "
            "TensorFlow, or set "
            "TFDS_DATA_DIR to the folder that holds it"
        )
    if len(configs := sorted({os.path.relpath(p.parent, home) for p in found})) > 1:
        raise InputError(f"{PREFIX}{name} could be any of {some(configs)}; name one")
    return max(found, key=lambda path: [int(number) for number in path.name.split(".")])


def _fields(builder: Any, chosen: dict[str, str]) -> dict[str, str]:
    """The name of the field that plays each role."""
    import tensorflow_datasets as tfds

    described = builder.info.features
    header = list(described)
    fields = {role: header[found[0]] for role, found in columns.candidates(header).items()}
    if strangers := [name for name in chosen.values() if name not in (*header, NONE)]:
        raise unknown("field", strangers[0], header)
    fields = {role: name for role, name in (fields | chosen).items() if name != NONE}
    images = [name for name in header if isinstance(described[name], tfds.features.Image)]
    if images and fields.get("path") not in images:
        fields["path"] = "image" if "image" in images else images[0]
    if "label" not in fields and (supervised := builder.info.supervised_keys):
        fields["label"] = supervised[1]
    if not images or fields.get("label") not in header:
        raise InputError(
            f"{builder.name} has the fields {some(header, 10)}; choose a dataset with an Image "
            "field and a label"
        )
    return fields


def _rows(
    builder: Any, split: str, fields: dict[str, str], labelled: bool = True
) -> Iterator[tuple[bytes, None, Annotation]]:
    from tensorflow_datasets.proto import tf_example_pb2

    subset = names.subset_named(split) if len(builder.info.splits) > 1 else Subset.ANY
    known = {role: getattr(builder.info.features[f], "names", None) for role, f in fields.items()}
    total, unlabelled = builder.info.splits[split].num_examples, 0
    with progress.bar(f"reading {builder.name}, {split}", total) as advance:
        for number, record in enumerate(_records(builder, split), 1):
            place = f"example {number} of {builder.name}'s split {split}"
            stored = tf_example_pb2.Example.FromString(record).features.feature
            row = {
                r: columns.named(_value(stored[f], f, place), known[r]) for r, f in fields.items()
            }
            image: Any = row.pop("path")
            cells = {role: columns.cell(value) for role, value in row.items()}
            if labelled and not cells["label"]:
                unlabelled += 1
            else:
                domain, own = (
                    cells.get("domain", names.NO_DOMAIN),
                    names.subset_named(cells.get("split", "")),
                )
                yield (
                    image,
                    None,
                    Annotation(cells["label"], domain, own or subset, cells.get("group")),
                )
            advance(1)
    if unlabelled:
        warn(f"skipped {count(unlabelled, 'example')} with no label in the split {split}")


def _value(feature: Any, field: str, place: str) -> Any:
    kind = feature.WhichOneof("kind")
    values = getattr(feature, kind).value if kind else []
    if len(values) != 1:
        raise InputError(f"{place} has {len(values)} values of {field}; it must have exactly one")
    return values[0]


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
