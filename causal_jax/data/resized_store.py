"""Small copies of large images, put by when first decoded, so that none is decoded again."""

import contextlib
from collections.abc import Hashable

import numpy as np

from causal_jax.data.spool import Spool, Spooled
from causal_jax.errors import StorageError


class ResizedStore:
    """Arrays of uint8 `[size, size, 3]` in a temporary file, each under a key."""

    def __init__(self, size: int) -> None:
        self.size, self._spool, self._held = size, Spool(), dict[Hashable, Spooled]()

    def put(self, key: Hashable, pixels: np.ndarray) -> None:
        with contextlib.suppress(StorageError):  # Having no room for them costs only time.
            self._held[key] = self._spool.add(pixels.tobytes())

    def get(self, key: Hashable) -> np.ndarray | None:
        held, shape = self._held.get(key), (self.size, self.size, 3)
        return None if held is None else np.frombuffer(held.read_bytes(), np.uint8).reshape(shape)
