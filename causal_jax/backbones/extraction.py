"""Running a frozen backbone over images, once for each."""

import functools
import time
from typing import Any

import jax
import numpy as np

from causal_jax._internal import devices, progress
from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.cache import Shards
from causal_jax.backbones.precision_timing import dtype_for
from causal_jax.backbones.resnet_onnx import fastest_form
from causal_jax.backbones.tokens import Tokens, pack
from causal_jax.data.images import Images
from causal_jax.data.record import check_inputs
from causal_jax.data.streaming import map_batches
from causal_jax.models.precision import narrowed, run_in

SHARD_SECONDS, SHARD_BYTES = 15.0, 2**26
"""The most work that a crash can lose, and the most tokens that wait in memory."""


@functools.partial(jax.jit, static_argnums=(0, 1))
def _forward(dtype: str, with_tokens: bool, backbone: Backbone, images: jax.Array) -> Any:
    features, tokens = run_in(dtype, backbone, images, "features_and_map")
    return features, pack(tokens) if with_tokens else None


def _external_forward(dtype: str, with_tokens: bool, backbone: Backbone, images: jax.Array) -> Any:
    """Each host runs the whole batch, as another runtime can't share it out."""
    images = images if images.is_fully_addressable else devices.to_host(images)
    with jax.default_matmul_precision(dtype):
        features, tokens = backbone.features_and_map(images)
    return features, pack(tokens) if with_tokens else None


def extract_features(
    backbone: Backbone,
    images: Images | np.ndarray,
    *,
    precision: str = "float32",
    cache: bool = True,
) -> np.ndarray:
    """The float32 features `[n, width]` of image files or of an array of images."""
    return _extract(backbone, images, precision, cache, with_tokens=False)[0]


def extract_tokens(
    backbone: Backbone, images: Images | np.ndarray, *, precision: str = "float32"
) -> tuple[np.ndarray, Tokens]:
    """The features, and the patch tokens, which stay in the cache until they are read."""
    features, tokens = _extract(backbone, images, precision, cache=True, with_tokens=True)
    assert tokens is not None
    return features, tokens


def _extract(
    backbone: Backbone, images: Images | np.ndarray, precision: str, cache: bool, with_tokens: bool
) -> tuple[np.ndarray, Tokens | None]:
    dtype, size = dtype_for(backbone, precision), backbone.config.size
    images = images.resized(size) if isinstance(images, Images) else check_inputs(images)
    features = np.empty((len(images), backbone.width), np.float32)
    grid = backbone.grid if with_tokens else None
    shards = Shards([backbone.fingerprint(), dtype], images, grid) if cache else None
    missing = shards.fill(features) if shards else np.arange(len(images))
    if len(missing) == 0:
        return features, shards.tokens if shards else None

    fastest = fastest_form(backbone, dtype) if len(images) > 1 else backbone
    if fastest is not backbone or backbone.config.is_external:
        forward = functools.partial(_external_forward, dtype, with_tokens, fastest)
    else:
        ready = devices.replicate(backbone)
        if len(images) > 1:  # A lone image has a program of its own, which narrows as it goes.
            ready = narrowed(dtype, ready)
        forward = functools.partial(_forward, dtype, with_tokens, ready)
    done = saved = 0
    saved_at, records = time.monotonic(), list[np.ndarray]()
    with progress.bar("Extracting features", len(images), len(images) - len(missing)) as advance:
        try:
            for batch, packed in map_batches(forward, images, missing):
                features[missing[done : done + len(batch)]] = batch
                done, records = done + len(batch), [*records, packed] if with_tokens else []
                advance(len(batch))
                full = sum(part.nbytes for part in records) > SHARD_BYTES
                if shards and (full or time.monotonic() - saved_at > SHARD_SECONDS):
                    start, saved, held, records = saved, done, records, []
                    shards.add(missing[start:done], features, held)
                    saved_at = time.monotonic()
        finally:
            if shards and done > saved:
                shards.add(missing[saved:done], features, records)
    return features, shards.tokens if shards else None
