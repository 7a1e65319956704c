"""A small picture of every example in the table, for the report's explorer."""

import contextlib
import functools
import io
import uuid
from collections.abc import Mapping, Sequence

import numpy as np

from causal_jax._internal import cache, progress, storage
from causal_jax.data.copies import short_digests
from causal_jax.data.images import Images, to_pillow
from causal_jax.data.record import Dataset
from causal_jax.data.workers import workers
from causal_jax.errors import InputError, StorageError
from causal_jax.evidence.examples import Examples

MAX_PICTURES, MAX_BYTES = 10_000, 6_500_000
"""The pictures that are kept, and the bytes that they share."""
ALLOWANCES, FINER = (650, 1000, 1600, 2600, 5000), 500
"""The bytes that a picture may be given, and how many of the model's worst get more than most."""
LARGEST, BITS = 160, 1.3
"""The side of a picture, and about what WebP takes for a pixel of so small a one."""
QUALITIES = (70, 50, 30, 10)


def most_telling(confidence_in_truth: np.ndarray) -> np.ndarray:
    """Up to `MAX_PICTURES` places: half where the model did worst, and a sample of the rest."""
    if len(rising := np.argsort(confidence_in_truth, kind="stable")) <= MAX_PICTURES:
        return np.arange(len(rising))
    spread = np.linspace(
        MAX_PICTURES // 2, len(rising) - 1, MAX_PICTURES - MAX_PICTURES // 2
    ).astype(int)
    return np.sort(np.concatenate([rising[: MAX_PICTURES // 2], rising[spread]]))


def thumbnails_of(several: Sequence[Examples]) -> dict[str, np.ndarray]:
    """WebP files, end to end in `bytes`, with their `ends` and the `rows` that they show."""
    if not (several := [each for each in several if each.data.images is not None]):
        return {}
    numbers = np.concatenate([each.numbers for each in several])
    truth = np.concatenate(
        [e.probabilities[np.arange(len(e.data)), e.data.labels] for e in several]
    )
    first = np.unique(numbers, return_index=True)[1]
    kept = first[most_telling(truth[first])]
    usual = max(size for size in ALLOWANCES if size * len(kept) <= MAX_BYTES)
    allowances = np.zeros(len(numbers), int)
    allowances[kept] = usual
    allowances[kept[np.argsort(truth[kept], kind="stable")[:FINER]]] = max(usual, ALLOWANCES[-2])
    files: dict[int, bytes] = {}
    shares = np.split(allowances, np.cumsum([len(each.data) for each in several])[:-1])
    for each, own in zip(several, shares, strict=True):
        for size in np.unique(own[own > 0]).tolist():
            pictures = _cached(each.data.take(own == size), size)
            files |= zip(each.numbers[own == size].tolist(), pictures, strict=True)
    return packed(files)


def packed(files: Mapping[int, bytes], name: str = "thumbnails") -> dict[str, np.ndarray]:
    if not files:
        return {}
    return {
        f"{name}.rows": np.array(list(files), int),
        f"{name}.ends": np.cumsum([len(file) for file in files.values()], dtype=int),
        f"{name}.bytes": np.frombuffer(b"".join(files.values()), np.uint8),
    }


def unpacked(arrays: Mapping[str, np.ndarray], name: str = "thumbnails") -> dict[int, bytes]:
    """The file of each row that has one."""
    if f"{name}.rows" not in arrays:
        return {}
    files = np.split(arrays[f"{name}.bytes"], arrays[f"{name}.ends"])
    return dict(zip(arrays[f"{name}.rows"].tolist(), map(bytes, files), strict=False))


def _cached(data: Dataset, allowance: int) -> list[bytes]:
    """They are kept with the features, so that a refit decodes no image again."""
    if not isinstance(images := data.images, Images):
        return _encoded(data, allowance)
    key = storage.fingerprint(["thumbnails", images.levels, images.size, allowance])
    folder, known = storage.cache_folder() / "features" / key, dict[int, bytes]()
    digests = np.array([int(digest, 16) >> 1 for digest in short_digests(data)])
    for shard in folder.glob("*.npz"):
        with contextlib.suppress(InputError), storage.opened_arrays(shard) as held:
            if np.isin(held["thumbnails.rows"], digests).any():
                known |= unpacked(held)
                cache.used(shard)
    if (lacking := ~np.isin(digests, list(known))).any():
        fresh = dict(
            zip(digests[lacking].tolist(), _encoded(data.take(lacking), allowance), strict=True)
        )
        known |= fresh
        with contextlib.suppress(StorageError):
            storage.write_arrays(folder / f"{uuid.uuid4().hex}.npz", packed(fresh))
            cache.trim()
    return [known[digest] for digest in digests.tolist()]


def _encoded(data: Dataset, allowance: int) -> list[bytes]:
    assert data.images is not None
    encode, files = functools.partial(webp, allowance=allowance), list[bytes]()
    with progress.bar("Making thumbnails", len(data)) as advance:
        for start in range(0, len(data), 256):
            batch = data.images[np.arange(start, min(start + 256, len(data)))]
            files += workers().map(encode, batch)
            advance(len(batch))
    return files


def webp(pixels: np.ndarray, allowance: int) -> bytes:
    """As large and as fine as fits in about that many bytes."""
    picture, side = to_pillow(pixels), min(LARGEST, int(np.sqrt(8 * allowance / BITS)))
    picture.thumbnail((side, side))
    for quality in QUALITIES:
        picture.save(file := io.BytesIO(), "WEBP", quality=quality, method=2)
        if file.tell() <= allowance:
            break
    return file.getvalue()
