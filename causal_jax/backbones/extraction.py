"""Frozen-backbone features, with a cache that can't go stale.

The cache has a folder for each combination of weights, preprocessing and precision. Inside, a
feature vector is filed under the SHA-256 of its image, in shards that are written whole or not at
all. So an edited image misses, a moved one hits, and an interrupted extraction resumes.
"""

import hashlib
import time
import uuid
from pathlib import Path

import jax
import numpy as np

from causal_jax._internal import devices, progress, storage
from causal_jax.backbones.backbone import Backbone
from causal_jax.data.images import DECODING_VERSION, Images
from causal_jax.data.record import check_inputs
from causal_jax.data.streaming import batch_size_for, map_batches
from causal_jax.errors import InputError
from causal_jax.models.precision import run_in

FORMAT_VERSION = 1
SHARD_SECONDS = 15.0
"""The most work that a crash can lose."""

_forward = jax.jit(run_in, static_argnums=0)


def extract_features(
    backbone: Backbone,
    images: Images | np.ndarray,
    *,
    precision: str = "float32",
    cache: bool = True,
) -> np.ndarray:
    """The float32 features `[n, width]` of image files or of an array of images."""
    dtype = devices.compute_dtype(precision)
    images = (
        images.resized(backbone.config.size) if isinstance(images, Images) else check_inputs(images)
    )
    features = np.empty((len(images), backbone.width), np.float32)
    shards = _Shards(backbone, dtype, _digests(images)) if cache else None
    missing = shards.fill(features) if shards else np.arange(len(images))
    if len(missing) == 0:
        return features

    weights = devices.replicate(backbone)
    done = saved = 0
    saved_at = time.monotonic()
    with progress.bar("Extracting features", len(images), len(images) - len(missing)) as advance:
        try:
            for batch in map_batches(lambda x: _forward(dtype, weights, x), images, missing):
                features[missing[done : done + len(batch)]] = batch
                done += len(batch)
                advance(len(batch))
                if shards and time.monotonic() - saved_at > SHARD_SECONDS:
                    start, saved, saved_at = saved, done, time.monotonic()
                    shards.add(missing[start:done], features)
        finally:
            if shards and done > saved:
                shards.add(missing[saved:done], features)
    return features


def _digests(images: Images | np.ndarray) -> np.ndarray:
    """`[n, 32]` bytes. Each host hashes its share of every batch, which it may then decode."""
    size = batch_size_for(images.shape[1:]) if jax.process_count() > 1 else 1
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


class _Shards:
    """The cache folder of one backbone, seen through the digests of one set of images."""

    def __init__(self, backbone: Backbone, dtype: str, digests: np.ndarray) -> None:
        key = [FORMAT_VERSION, DECODING_VERSION, backbone.fingerprint(), dtype]
        self.folder: Path = storage.cache_folder() / "features" / storage.fingerprint(key)
        self.digests = digests

    def fill(self, features: np.ndarray) -> np.ndarray:
        """Copies in what the cache holds, and returns the rows that any host still lacks."""
        wanted: dict[bytes, list[int]] = {}
        for row, digest in enumerate(self.digests):
            wanted.setdefault(digest.tobytes(), []).append(row)
        missing = np.ones(len(features), bool)
        for path in sorted(self.folder.glob("*.npz")):
            try:
                with storage.opened_arrays(path) as shard:
                    hits = [wanted.get(digest.tobytes()) for digest in shard["digests"]]
                    vectors = shard["features"] if any(hits) else ()
            except InputError:
                continue  # A damaged shard is only a miss: its images are extracted again.
            for rows, vector in zip(hits, vectors, strict=False):
                if rows:
                    features[rows], missing[rows] = vector, False
        return np.flatnonzero(devices.from_all_hosts(missing).any(axis=0))

    def add(self, rows: np.ndarray, features: np.ndarray) -> None:
        shard = {"digests": self.digests[rows], "features": features[rows]}
        storage.write_arrays(self.folder / f"{uuid.uuid4().hex}.npz", shard)
