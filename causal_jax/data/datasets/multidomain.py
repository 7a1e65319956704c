"""Multi-domain MNIST: every digit under eight shifts of appearance.

From Appendix A of "Causal-Driven Feature Evaluation for Cross-Domain Image Classification"
(Cheng and Li). The paper gives no constants for `thin`; ours are those of `blur` and `contrast`.
"""

import csv
import dataclasses
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from causal_jax._internal import progress, storage
from causal_jax.data.datasets import transforms
from causal_jax.data.images import Images
from causal_jax.data.readers import read
from causal_jax.data.record import Dataset, Subset
from causal_jax.errors import InputError, unknown

SIZE = 32
SOURCES = ("clean", "noise", "blur", "contrast")
TARGETS = ("rotate", "invert", "thick", "thin")

_CHUNK = 512  # Images at a time: few enough to stay in the processor's cache.
_SHIFTS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "clean": lambda images, rng: images,
    "noise": lambda images, rng: transforms.add_noise(images, 0.25, rng),
    "blur": lambda images, rng: transforms.blur(images, 1.2),
    "contrast": lambda images, rng: transforms.contrast(images, 0.4),
    "rotate": lambda images, rng: transforms.rotate(images, 20),
    "invert": lambda images, rng: 255 - images,
    "thick": lambda images, rng: ndimage.maximum_filter(images, (1, 3, 3)),
    "thin": lambda images, rng: transforms.contrast(
        ndimage.minimum_filter(transforms.blur(images, 1.2), (1, 3, 3)), 0.4
    ),
}


def shift(images: np.ndarray, name: str, seed: int = 0) -> np.ndarray:
    """Gives uint8 images `[n, size, size]` the look of one domain. Only `noise` uses the seed.

    >>> shift(np.zeros((1, 2, 2), np.uint8), "invert").tolist()
    [[[255, 255], [255, 255]]]
    """
    if name not in _SHIFTS:
        raise unknown("shift", name, _SHIFTS)
    _check(images)
    rng = np.random.default_rng(seed)
    shifted = np.empty(images.shape, np.uint8)
    for start in range(0, len(images), _CHUNK):
        shifted[start : start + _CHUNK] = _SHIFTS[name](images[start : start + _CHUNK], rng)
    return shifted


def build(images: np.ndarray, labels: np.ndarray, is_test: np.ndarray, name: str) -> Dataset:
    """All eight domains, `[8 n, 32, 32, 1]`, from uint8 originals `[n, size, size]`.

    The eight versions of an original form a group, and are `Subset.TEST` where `is_test` is set.
    """
    _check(images)
    originals = Dataset.from_arrays(images, labels)
    if images.shape[1] != SIZE:
        images = transforms.resize(images, SIZE)
    domain_names = tuple(sorted(_SHIFTS))
    copies, count = len(domain_names), len(images)
    inputs = np.empty((copies, *images.shape), np.uint8)
    for domain, domain_name in enumerate(domain_names):
        inputs[domain] = shift(images, domain_name)
    return Dataset(
        inputs.reshape(-1, SIZE, SIZE, 1),
        np.tile(originals.labels, copies),
        np.repeat(np.arange(copies, dtype=np.int32), count),
        originals.classes,
        domain_names,
        name=name,
        parts=np.tile(np.where(is_test, Subset.TEST, Subset.ANY).astype(np.int8), copies),
        groups=np.tile(np.arange(count, dtype=np.int32), copies),
    )


def export(data: Dataset, folder: str | Path) -> None:
    """Writes the paper's layout: for each domain, a folder of PNG files and a `labels.csv`."""
    folder = storage.as_path(folder)
    if isinstance(data.inputs, Images) or data.inputs.shape[3:] != (1,):
        raise InputError("only grey images held in memory can be exported")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; export to a new folder")
    with progress.bar("exporting images", len(data)) as advance:
        for name in data.domain_names:
            try:
                _export_domain(data, name, folder / name, advance)
            except OSError as error:
                raise storage.cannot_write(folder / name, error) from error


def read_export(folder: str | Path, name: str) -> Dataset:
    """Reads that layout into memory. Without a `group` column, a file's name gives its group."""
    data = read(folder)
    assert isinstance(data.inputs, Images)
    assert data.paths is not None
    is_test = data.listed(Subset.TEST)
    groups = data.groups
    if groups is None:
        originals = zip(is_test, data.paths, strict=True)
        keys = [f"{test}/{path.rpartition('/')[2]}" for test, path in originals]
        groups = np.unique(keys, return_inverse=True)[1]
    files = data.inputs.resized(SIZE)
    pixels = np.empty((len(data), SIZE, SIZE, 1), np.uint8)
    with progress.bar("reading images", len(data)) as advance:
        for rows in np.array_split(np.arange(len(data)), len(data) // _CHUNK + 1):
            pixels[rows] = files[rows][..., :1]
            advance(len(rows))
    parts = np.where(is_test, Subset.TEST, Subset.ANY).astype(np.int8)
    data = dataclasses.replace(data, inputs=pixels, name=name, parts=parts, groups=groups)
    return dataclasses.replace(data, group_names=None).take(np.lexsort((groups, data.domains)))


def _export_domain(data: Dataset, name: str, folder: Path, advance: Callable[[int], None]) -> None:
    folder.mkdir(parents=True)
    pixels, table = np.asarray(data.inputs), io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["filename", "label", "split", "group"])
    for number, row in enumerate(np.flatnonzero(data.domains == data.domain_index(name))):
        filename = f"{number:05}.png"
        Image.fromarray(pixels[row, ..., 0]).save(folder / filename)
        part = Subset.ANY if data.parts is None else Subset(data.parts[row])
        group = row if data.groups is None else data.groups[row]
        split = part.name.lower() if part else ""
        writer.writerow([filename, data.classes[data.labels[row]], split, group])
        advance(1)
    storage.write_text(folder / "labels.csv", table.getvalue())


def _check(images: np.ndarray) -> None:
    if images.dtype != np.uint8 or images.ndim != 3 or images.shape[1] != images.shape[2]:
        raise InputError(
            f"images are {images.dtype} with shape {images.shape}; give uint8 [n, size, size]"
        )
