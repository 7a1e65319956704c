"""What decoding an image file once shows."""

import hashlib

import numpy as np
from PIL import Image

from causal_jax.data import decoding, likeness, statistics
from causal_jax.data.high_depth import HighDepth, Levels

FACTS = np.dtype(
    [
        ("digest", np.uint8, 32),
        ("pixels", np.uint8, 32),
        ("used", float, 2),
        ("type", float, 2),
        ("cut_short", bool),
        ("is_partial", bool),
        ("statistics", np.float32, 6),
    ]
)
"""The SHA-256 of its bytes and of its pixels, the range that a deep image uses and that of its
type, the two flags of `decoding.Opened`, and its statistics."""
FACTS_AND_LOOK = np.dtype([*FACTS.descr, ("look", likeness.LOOK)])
"""Those, and what its copies are known by, which takes ten times the room."""


def pixel_digest(image: Image.Image, deep: HighDepth | None = None) -> bytes:
    """The SHA-256 of an RGB image, or of the `deep` values that it was made from."""
    pixels = deep.values.tobytes() if deep else image.tobytes()
    return hashlib.sha256(repr(image.size).encode() + pixels).digest()


def digest_of(file: decoding.Encoded) -> bytes:
    """The SHA-256 of its bytes, or nothing if they can't be read."""
    try:
        return hashlib.sha256(file.read_bytes()).digest()
    except OSError:
        return b""


def facts_of(
    file: decoding.Encoded, levels: Levels | None, kind: np.dtype, size: int | None
) -> tuple[np.ndarray, np.ndarray | None] | str:
    """Its facts of that `kind` and its pixels at any `size`, or else why it can't be decoded.

    A file that is smaller than those pixels gets none, as it is quick to decode again.
    """
    try:
        opened = decoding.opened(held := decoding.Held.of(file))
    except decoding.UnreadableImage as error:
        return error.reason
    image, deep = opened.rgb(levels), opened.image if isinstance(opened.image, HighDepth) else None
    ranges = (deep.used(), deep.levels) if deep and not deep.is_final else ((0, 0), (0, 0))
    small = decoding.square(image, size) if size and len(held.raw) > 3 * size**2 else None
    digests = list(digest_of(held)), list(pixel_digest(image, deep))
    row = *digests, *ranges, opened.cut_short, opened.is_partial, statistics.measure(image, small)
    facts = np.array((*row, likeness.look_of(image)) if kind == FACTS_AND_LOOK else row, kind)
    return facts, None if small is None else np.asarray(small)
