"""Images that come out of a table. They wait in a temporary file, and not in memory."""

import collections
import dataclasses
import mmap
import tempfile
from collections.abc import Iterable

from causal_jax._internal import storage
from causal_jax.data.readers import paths as spelling
from causal_jax.data.readers.examples import Annotation, Example


@dataclasses.dataclass(frozen=True, eq=False)
class Spooled:
    """One encoded image in that file, which the system deletes when nothing refers to it."""

    spool: mmap.mmap
    span: slice
    name: str

    def read_bytes(self) -> bytes:
        return self.spool[self.span]

    def __str__(self) -> str:
        return self.name


def spool(rows: Iterable[tuple[bytes, str | None, Annotation]]) -> list[Example]:
    """Examples from encoded images, their file names if they have any, and what is known of them.

    Each is given the path `<domain>/<class>/<name>`, so that split lists can refer to it.
    """
    folder = storage.cache_folder()
    spans, paths, annotations = [], [], []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            end = file.write(b"\0")  # An empty file can't be mapped.
            for number, (content, name, annotation) in enumerate(rows):
                start, end = end, end + file.write(content)
                name = spelling.clean(name).rpartition("/")[2] if name else f"{number:07}"
                spans.append(slice(start, end))
                paths.append(f"{annotation.domain}/{annotation.label}/{name}")
                annotations.append(annotation)
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise storage.cannot_write(folder, error) from error
    uses = collections.Counter(paths)
    paths = [f"{path}#{row}" if uses[path] > 1 else path for row, path in enumerate(paths)]
    return [
        Example(Spooled(mapped, span, path), path, annotation)
        for span, path, annotation in zip(spans, paths, annotations, strict=True)
    ]
