"""MNIST from its IDX files, from a verified download, or from TensorFlow Datasets."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from causal_jax._internal import storage
from causal_jax.data.datasets.download import Remote, fetch
from causal_jax.data.readers import tfds
from causal_jax.errors import InputError

MIRRORS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist",
)
CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}

Digits = tuple[np.ndarray, np.ndarray]


def read_mnist(source: str | Path | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images `[n, 28, 28]`, labels `[n]` and a mask of the test images, which come last.

    `source` is a folder of the four IDX files, gzipped or not, or `tfds:mnist`. Without one,
    the files are downloaded.
    """
    if str(source).startswith(tfds.PREFIX):
        train, test = (tfds.read_digits(str(source), split) for split in ("train", "test"))
    else:
        folder = _download() if source is None else storage.as_path(source)
        train, test = _from_idx(folder, "train"), _from_idx(folder, "t10k")
    images, labels = (np.concatenate(pair) for pair in zip(train, test, strict=True))
    return images, labels.astype(np.int32), np.arange(len(labels)) >= len(train[1])


def holds_idx(folder: Path) -> bool:
    """Whether `folder` has any of the IDX files."""
    return any(_find(folder, name) for name in CHECKSUMS)


def _download() -> Path:
    folder = storage.cache_folder() / "downloads" / "mnist"
    for name, checksum in CHECKSUMS.items():
        fetch(Remote(f"{name}.gz", [f"{mirror}/{name}.gz" for mirror in MIRRORS], checksum), folder)
    return folder


def _from_idx(folder: Path, split: str) -> Digits:
    images = _read_idx(folder, f"{split}-images-idx3-ubyte", 3)
    labels = _read_idx(folder, f"{split}-labels-idx1-ubyte", 1)
    if len(images) != len(labels):
        raise InputError(
            f"{folder} has {len(images)} {split} images but {len(labels)} labels; download it again"
        )
    return images, labels


def _find(folder: Path, name: str) -> Path | None:
    """Also looks where torchvision keeps the files, and under the names that Kaggle gives them."""
    places = [folder / below for below in ("", "raw", "MNIST/raw", "mnist")]
    spellings = (name, f"{name}.gz", name.replace("-idx", ".idx"))
    return next((p / s for p in places for s in spellings if (p / s).is_file()), None)


def _read_idx(folder: Path, name: str, dimensions: int) -> np.ndarray:
    if (path := _find(folder, name)) is None:
        raise InputError(
            f"{folder} has no {name} or {name}.gz; give a folder with MNIST's four IDX files, "
            "or tfds:mnist, or no source to download them"
        )
    damaged = InputError(f"{path} is cut short, or is not an IDX file; download it again")
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged from error
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from error
    start = 4 + 4 * dimensions
    shape = [int.from_bytes(raw[at : at + 4]) for at in range(4, start, 4)]
    if raw[:4] != bytes([0, 0, 8, dimensions]) or len(raw) != start + math.prod(shape):
        raise damaged
    return np.frombuffer(raw, np.uint8, offset=start).reshape(shape)
