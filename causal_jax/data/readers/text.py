"""Text files, and the paths in them, as editors and spreadsheets on any system save them."""

import codecs
import os
import posixpath
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from causal_jax._internal.wording import count
from causal_jax.errors import InputError


def read_text(path: Path) -> str:
    """Decodes UTF-8, UTF-16 or, failing those, Windows' Western encoding."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}; check its permissions") from error
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    else:
        encodings = [] if b"\0" in raw else ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")
    raise InputError(f"{path} is not text in a known encoding; save it as UTF-8")


def clean_path(path: str) -> str:
    """`path` with forward slashes and no needless steps.

    >>> clean_path(r".\\photo\\\\dog\\1.jpg ")
    'photo/dog/1.jpg'
    """
    return posixpath.normpath(path.strip().replace("\\", "/"))


def locate(paths: Sequence[str], roots: Sequence[Path], source: Path) -> list[Path]:
    """The files that `source` lists, under whichever of `roots` holds the most.

    A few missing files are kept, so that they are reported with all other unreadable images.
    """
    sample = paths[:: max(len(paths) // 200, 1)]
    hits = [sum(os.path.lexists(_spelled(root, path)) for path in sample) for root in roots]
    if not max(hits):
        raise InputError(
            f"found none of the {count(len(paths), 'file')} that {source} lists, such as "
            f"{paths[0]}; paths must be absolute, or relative to {roots[0]}"
        )
    root = roots[hits.index(max(hits))]
    return [_spelled(root, path) for path in paths]


def relative(paths: Sequence[str], folder: Path) -> list[str]:
    """`paths`, with the absolute ones made relative to `folder`."""
    return [
        Path(os.path.relpath(path, folder)).as_posix() if posixpath.isabs(path) else path
        for path in paths
    ]


def _spelled(root: Path, path: str) -> Path:
    """The file in the Unicode form that the disk uses; macOS often decomposes accents."""
    if not path.isascii():
        for spelling in (path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD"))):
            if os.path.lexists(root / spelling):
                return root / spelling
    return root / path
