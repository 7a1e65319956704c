"""A cache of features and tokens that can't go stale.

It has a folder for each combination of weights, preprocessing and precision. Inside, an image is
filed under the SHA-256 of its bytes, in shards that are written whole or not at all. So an edited
image misses, a moved one hits, and an interrupted extraction resumes. A shard is an `.npz` file of
digests and features. It may have a `.tokens` file with a record for each of its images, and then
holds that file's checksum.
"""

import functools
import hashlib
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np

from causal_jax._internal import cache, devices, storage
from causal_jax.backbones.tokens import Grid, Tokens
from causal_jax.data import streaming
from causal_jax.data.decoding import DECODING_VERSION
from causal_jax.data.images import Images
from causal_jax.errors import InputError

FORMAT_VERSION = 2


class _Leased(list[Path]):
    """Files of tokens, which the cache keeps for as long as anything refers to this list."""


class Shards:
    """One backbone's folder, seen through one set of images. With a `grid`, tokens are needed."""

    def __init__(self, key: list[str], images: Images | np.ndarray, grid: Grid | None) -> None:
        levels = images.levels if isinstance(images, Images) else None
        name = storage.fingerprint([FORMAT_VERSION, DECODING_VERSION, *key, *(levels or ())])
        self.folder: Path = storage.lasting_cache(f"features/{name}")
        self.digests, self.grid = _digests(images), grid
        self.files = _Leased()
        cache.lease(self.files)
        self.places = np.zeros((len(images), 2), np.int64)

    @property
    def tokens(self) -> Tokens | None:
        return self.grid and Tokens(self.grid, self.files, self.places)

    def fill(self, features: np.ndarray) -> np.ndarray:
        """Copies in what the cache holds, and returns the rows that any host still lacks."""
        wanted: dict[bytes, list[int]] = {}
        for row, digest in enumerate(self.digests):
            wanted.setdefault(digest.tobytes(), []).append(row)
        missing = np.ones(len(features), bool)
        starts = set(_starts(self.digests).tolist())
        for path in sorted(self.folder.glob("*.npz")):
            try:
                if starts.isdisjoint(_starts_in(path).tolist()):
                    continue
                with storage.opened_arrays(path) as shard:
                    hits = [wanted.get(digest.tobytes()) for digest in shard["digests"]]
                    if usable := any(hits) and self._has_tokens(path, shard):
                        cache.used(path)
                    vectors = shard["features"] if usable else ()
            except InputError:
                continue  # A damaged shard is only a miss: its images are extracted again.
            for record, (rows, vector) in enumerate(zip(hits, vectors, strict=False)):
                if rows:
                    features[rows], missing[rows] = vector, False
                    self.places[rows] = len(self.files), record
            self.files.append(path.with_suffix(".tokens"))
        return np.flatnonzero(devices.from_all_hosts(missing).any(axis=0))

    def _has_tokens(self, path: Path, shard: Mapping[str, np.ndarray]) -> bool:
        """Whether any tokens that are needed are there, and as they were written."""
        if self.grid is None:
            return True
        tokens = path.with_suffix(".tokens")
        return (
            "crc" in shard and tokens.is_file() and zlib.crc32(tokens.read_bytes()) == shard["crc"]
        )

    def add(self, rows: np.ndarray, features: np.ndarray, records: list[np.ndarray]) -> None:
        """Writes a shard of `rows`, whose packed tokens are in `records` if they are needed."""
        path = self.folder / f"{uuid.uuid4().hex}.npz"
        arrays = {"digests": self.digests[rows], "features": features[rows]}
        if self.grid:
            arrays["crc"] = np.array(zlib.crc32(content := np.concatenate(records).data))
            with storage.replacing(path.with_suffix(".tokens")) as place:
                place.write_bytes(content)
            self.places[rows, 0], self.places[rows, 1] = len(self.files), np.arange(len(rows))
            self.files.append(path.with_suffix(".tokens"))
        storage.write_arrays(path, arrays)
        cache.trim()


@functools.lru_cache(2**16)
def _starts_in(shard: Path) -> np.ndarray:
    """A shard never changes, so work in many small chunks need not open each one again."""
    with storage.opened_arrays(shard) as held:
        return _starts(held["digests"])


def _starts(digests: np.ndarray) -> np.ndarray:
    return digests[:, :8].copy().view(np.uint64).ravel()


def _digests(images: Images | np.ndarray) -> np.ndarray:
    """`[n, 32]` bytes. Each host hashes its share of every batch, which it may then decode."""
    size = streaming.batch_size_for(images.shape[1:]) if jax.process_count() > 1 else 1
    batches = devices.pad(np.arange(len(images)), -(-len(images) // size) * size).reshape(-1, size)
    mine = batches[:, devices.local_rows(size)].ravel()
    if isinstance(images, Images):
        raw = bytes.fromhex("".join(images.take(mine).digests()))
    else:
        shape = str(images.shape[1:]).encode()
        raw = b"".join(hashlib.sha256(shape + images[row].tobytes()).digest() for row in mine)
    width = 32 * size // jax.process_count()
    shares = devices.from_all_hosts(np.frombuffer(raw, np.uint8).reshape(-1, width))
    return shares.swapaxes(0, 1).reshape(-1, 32)[: len(images)]
