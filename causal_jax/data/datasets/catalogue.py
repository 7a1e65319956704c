"""Loading a benchmark by its name."""

import dataclasses
from pathlib import Path

from causal_jax._internal import storage
from causal_jax.data.datasets import digits, mnist, multidomain, photographs, rotated, waterbirds
from causal_jax.data.readers import Columns, read
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError, unknown

_PHOTOGRAPHS = ("pacs", "vlcs", "office-home", "mini-domainnet")
_ROTATED = ("rotated-mnist", "rotated-mnist-normalised")
_OFFLINE = {"digits": digits.shifted, "coloured-digits": digits.coloured}
NAMES = (*_PHOTOGRAPHS, *_ROTATED, "multidomain-mnist", "waterbirds", *_OFFLINE)
GROUPED_BY = {"waterbirds": "place"}
"""The column that, with the class, makes a benchmark's test groups."""


def load(
    name: str,
    source: str | Path | None = None,
    *,
    splits: str | Path | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> Dataset:
    """A benchmark dataset, from the user's copy or from a verified download.

    Args:
        name: one of `NAMES`.
        source: anything that `read` takes. For the MNIST datasets, a folder of IDX files,
            `tfds:mnist` or a features file; for `multidomain-mnist` also an exported folder.
        splits, columns, encoding: as in `read`.

    The two Rotated MNISTs hold the same uint8 pixels. They differ in how a network is fed: from
    0 to 1, or standardised by the mean and deviation of the sources.

    >>> data = load("coloured-digits")
    >>> data.domain_names, data.inputs.shape
    (('10', '80', '90'), (10782, 8, 8, 3))
    """
    return dataclasses.replace(_load(name, source, splits, columns, encoding), official=True)


def _load(
    name: str,
    source: str | Path | None,
    splits: str | Path | None,
    columns: Columns,
    encoding: str | None,
) -> Dataset:
    if name not in NAMES:
        raise unknown("dataset", name, NAMES)
    if name in _PHOTOGRAPHS:
        return photographs.load(name, source, splits, columns=columns, encoding=encoding)
    if splits is not None:
        raise InputError(f"{name} has no split lists; leave them out")
    if columns or encoding:
        raise InputError(f"{name} has a fixed layout; leave out --column and --encoding")
    if name == "waterbirds":
        return waterbirds.load(source)
    if name in _OFFLINE:
        if source is not None:
            raise InputError(f"{name} is built in, and reads no files; leave out {source}")
        return _OFFLINE[name]()
    if str(source).lower().endswith(".npz"):
        return read(str(source))
    if name in _ROTATED:
        images, labels, _ = mnist.read_mnist(source)
        return rotated.build(images, labels, name)
    if source is not None and _is_export(storage.as_path(source)):
        return multidomain.read_export(source, name)
    return multidomain.build(*mnist.read_mnist(source), name)


def _is_export(folder: Path) -> bool:
    return folder.is_dir() and not mnist.holds_idx(folder) and any(folder.rglob("*.csv"))
