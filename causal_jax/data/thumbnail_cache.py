"""Thumbnails of the large images that a report showed, so that the next need not decode them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causal_jax._internal import cache, storage
from causal_jax.data.decoding import DECODING_VERSION
from causal_jax.data.statistics import STATISTICS

FEWEST_PIXELS = 500_000
"""A smaller image is decoded in about the time that filing its thumbnail takes."""


def cached(facts: np.void, settings: list[Any], make: Callable[[], np.ndarray]) -> np.ndarray:
    """What `make` gives for the image with these `facts`, and the `settings` that shape it."""
    if np.exp(facts["statistics"][STATISTICS["size"][0]]) < FEWEST_PIXELS:
        return make()
    key = storage.fingerprint(["shown", DECODING_VERSION, *settings])
    file = storage.cache_folder() / "features" / key / f"{facts['digest'].tobytes().hex()}.npz"
    [pixels] = cache.kept(file, ["pixels"], lambda: [make()])
    return pixels
