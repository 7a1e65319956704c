"""Run folders of formats 1 and 2, which have no manifest.

Some of their files are vouched for: the arrays that the summary lists, the model, and the figures
that the report holds a copy of. A text file may have been edited by hand, and nothing would show
it. So one that reads like ours is moved aside, and never deleted.
"""

import base64
import enum
import re
from pathlib import Path

from causal_jax._internal.layout import GALLERY, MODEL, PAGE, ROWS, SCORES, SUMMARY, SWEEP, TABLES
from causal_jax._internal.manifest import Manifest

_STARTS = {
    MODEL: rb'.{8}\{"__metadata__":\{"causal-jax"',
    SUMMARY: rb'(\xef\xbb\xbf)?\{\s*"format_version": \d+,\s*"files"',
    SWEEP: rb'(\xef\xbb\xbf)?\{\s*"format_version": \d+,\s*"fixed"',
    ROWS: rb'\Z|\{"format_version": \d+, "dataset"',
    PAGE: rb"<!doctype html>.{,200}content=\"default-src 'none'; img-src data:; style-src",
    **dict.fromkeys((SCORES, GALLERY), rb"PK\x03\x04.{26}format_version\.npy.*(about|images)\.npy"),
    **dict.fromkeys(TABLES, rb".{,300}accuracy \(\\?%\)\. Selection: "),
}


class Owner(enum.Enum):
    US, PROBABLY_US, USER = enum.auto(), enum.auto(), enum.auto()


def owner(manifest: Manifest, name: str) -> Owner:
    """Of a file that the manifest does not list."""
    folder = manifest.folder
    if name == MODEL:
        return Owner.US if reads_like_ours(folder / MODEL) else Owner.USER
    marks = (folder / mark for mark in (SUMMARY, SWEEP) if mark not in manifest.files)
    if not any(map(reads_like_ours, marks)) or not (path := folder / name).is_file():
        return Owner.USER
    if name.endswith(".png"):
        page = (folder / PAGE).read_bytes() if reads_like_ours(folder / PAGE) else b""
        copy = b'base64,%s"' % base64.b64encode(path.read_bytes())
        return Owner.US if copy in page else Owner.USER
    if not reads_like_ours(path):
        return Owner.USER
    listed = _start(folder / SUMMARY).partition(b"]")[0]
    return Owner.US if f'"{name}"'.encode() in listed else Owner.PROBABLY_US


def reads_like_ours(path: Path) -> bool:
    """Whether a file starts as ours of that name do."""
    start = _STARTS.get(path.name)
    return path.is_file() and bool(start and re.match(start, _start(path), re.DOTALL))


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1024)
    except OSError:
        return b""
