"""Bytes that wait in a temporary file, and not in memory."""

import dataclasses
import tempfile
import threading
import weakref
from typing import IO

from causal_jax._internal import storage


class Spool:
    """A file in the cache, which is deleted once nothing refers to it. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def add(self, content: bytes, name: str = "") -> "Spooled":
        folder = storage.cache_folder()
        try:
            with self._lock:
                if self._file is None:
                    folder.mkdir(parents=True, exist_ok=True)
                    self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                start, size = self._file.seek(0, 2), self._file.write(content)
                self._file.flush()
        except OSError as error:
            raise storage.cannot_write(folder, error) from error
        return Spooled(self, start, size, name)

    def read(self, start: int, size: int) -> bytes:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclasses.dataclass(eq=False)
class Spooled:
    """What was added to a spool. It passes for a file called `name`."""

    spool: Spool
    start: int
    size: int
    name: str

    def read_bytes(self) -> bytes:
        return self.spool.read(self.start, self.size)

    def __str__(self) -> str:
        return self.name
