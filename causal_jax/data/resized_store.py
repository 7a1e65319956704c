"""Small copies of large images, put by when they are first decoded, so that none is decoded again.

They wait in a temporary file, and not in memory.
"""

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import IO

import numpy as np

from causal_jax._internal import storage


class ResizedStore:
    """Arrays of uint8 `[size, size, 3]`, each under a key. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self.size, self._bytes = size, 3 * size**2
        self._places: dict[Hashable, int] = {}
        self._lock, self._end = threading.Lock(), 0
        self._file: IO[bytes] | None = None

    def is_worth(self, encoded: bytes) -> bool:
        """A smaller file is quick to decode again. So the copies never outgrow the dataset."""
        return len(encoded) > self._bytes

    def put(self, key: Hashable, pixels: np.ndarray) -> None:
        """With no room for them, the pixels are dropped, which costs only time."""
        with self._lock, contextlib.suppress(OSError):
            self._file = self._file or self._open()
            self._file.seek(self._end)
            if self._file.write(pixels.tobytes()) == self._bytes:
                self._places[key], self._end = self._end, self._end + self._bytes

    def get(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            if self._file is None or key not in self._places:
                return None
            self._file.seek(self._places[key])
            stored = self._file.read(self._bytes)
        return np.frombuffer(stored, np.uint8).reshape(self.size, self.size, 3)

    def _open(self) -> IO[bytes]:
        (folder := storage.cache_folder()).mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
