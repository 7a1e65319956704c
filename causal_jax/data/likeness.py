"""Telling a copy of an image from another image that only looks like it.

A copy may have been recompressed, resized, mirrored or turned by quarters. None of that moves the
tones of a small thumbnail far. Scans of one organ can be as close, but they come in a crowd, and
the fine grain of each is its own: in many places one is lighter than its surroundings where another
is darker. Compression blurs grain, and seldom reverses it. So two images with the same tones are
copies if their grain agrees, which it must do closely unless they stand apart from all others.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image

TONES, TINTS, GRAIN, DETAIL = 16, 4, 64, 48
"""The sides of the four grids that sum an image up."""
LOOK = np.dtype(
    [
        ("tones", np.uint8, (TONES, TONES)),
        ("tints", np.uint8, (TINTS, TINTS, 2)),
        ("grain", np.uint8, (2, GRAIN * GRAIN // 8)),
        ("detail", np.uint8, (DETAIL, DETAIL)),
    ]
)
"""Its brightness, its colour, a bit for each place that is lighter, or darker, than around, and a
grey thumbnail."""

VISIBLE = 1.0
"""In levels out of 255, as are the next three: the least grain that counts."""
WORST_TONE, WORST_TINT, USUAL_TONE = 14, 10, 4.0
"""How far a copy's tones and tints may be off at any one place, and its tones on the whole."""
LOST_DETAIL = 0.3
"""The steps between neighbouring tones may be off by this share of their size."""
REVERSED = 0.02
"""The share of the places with grain in both images at which it may point opposite ways."""
REVERSED_APART, STRAY = 0.12, 20
"""The same for a pair that stands apart, and the places that it may have on top of that."""
BLEMISH = 25
"""The levels by which a scratch changes one place of the thumbnail, and compression does not."""

_FREQUENCIES, _RINGS = 4, 6


def look_of(image: Image.Image) -> np.ndarray:
    """A record of `LOOK`."""
    grey = image.convert("L").convert("F")
    fine = np.asarray(grey.resize((GRAIN, GRAIN), Image.Resampling.BILINEAR))
    edged = np.pad(fine, 1, "edge")
    grain = fine - (edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]) / 4
    tones = Image.fromarray(fine).resize((TONES, TONES), Image.Resampling.BILINEAR)
    tints = image.resize((TINTS, TINTS), Image.Resampling.BOX).convert("YCbCr")
    signs = np.packbits([grain.ravel() > VISIBLE, grain.ravel() < -VISIBLE], axis=1)
    detail = np.asarray(grey.resize((DETAIL, DETAIL), Image.Resampling.BILINEAR)).round()
    return np.array((np.asarray(tones).round(), np.asarray(tints)[..., 1:], signs, detail), LOOK)


def keys(looks: np.ndarray) -> np.ndarray:
    """`[n, 16]` points that turning leaves in place, and that lie within `USUAL_TONE` for copies.

    They are the sizes of the tones' slowest cosine waves.
    """
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(TONES) + 0.5) / TONES)
    waves = (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)
    sizes = np.abs(waves @ looks["tones"] @ waves.T) / TONES
    upper = np.triu(np.ones((_FREQUENCIES, _FREQUENCIES), bool))
    ordered = np.where(upper, np.maximum(sizes, sizes.mT), np.minimum(sizes, sizes.mT))
    return ordered.reshape(len(looks), _FREQUENCIES**2)


def rings(looks: np.ndarray) -> np.ndarray:
    """`[n, 14]` points that move little if an image is turned by any angle.

    They are the mean and the spread of the tones in rings about its middle, and its colour there.
    """
    places = np.indices((TONES, TONES)).reshape(2, -1) + (1 - TONES) / 2
    members = np.hypot(*places)[:, None] // (0.45 * TONES / _RINGS) == np.arange(_RINGS)
    shares, tones = members / members.sum(axis=0), looks["tones"].reshape(len(looks), -1) / 1.0
    means = tones @ shares
    spreads = np.sqrt((np.square(tones) @ shares - np.square(means)).clip(0))
    return np.hstack([means, spreads, 3 * looks["tints"][:, 1:-1, 1:-1].mean(axis=(1, 2))])


def has_blemish(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`[pairs]`, whether two looks that are otherwise alike differ plainly in some one place."""
    gaps = (_largest(first["detail"].astype(np.int16) - x) for x in _turns(second["detail"]))
    return np.min(list(gaps), axis=0) > BLEMISH


def compare(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`[2, pairs]`: whether two looks are of copies, and whether they are if they stand apart."""
    found, tones = np.zeros((2, len(first)), bool), first["tones"].astype(np.int16)
    for turn, turned in enumerate(_turns(second["tones"])):
        # One line of the thumbnail rules out nearly all pairs.
        rows = np.flatnonzero(_largest(tones[:, TONES // 3] - turned[:, TONES // 3]) <= WORST_TONE)
        rows = rows[_largest(tones[rows] - turned[rows]) <= WORST_TONE]
        found[:, rows] |= _agree(first[rows], second[rows], turn)
    return found


def _agree(first: np.ndarray, second: np.ndarray, turn: int) -> np.ndarray:
    def turned(grids: np.ndarray) -> np.ndarray:
        return list(_turns(grids))[turn]

    a, b = first["tones"].astype(np.float32), turned(second["tones"]).astype(np.float32)
    alike = (
        (np.square(a - b).mean(axis=(1, 2)) <= USUAL_TONE**2)
        & (_detail(a - b) < LOST_DETAIL * np.minimum(_detail(a), _detail(b)))
        & (_largest(first["tints"].astype(np.int16) - turned(second["tints"])) <= WORST_TINT)
    )
    product = _grain(first) * turned(_grain(second))
    opposed, shared = (product < 0).sum(axis=(1, 2)), (product != 0).sum(axis=(1, 2))
    return alike & (opposed < np.stack([REVERSED * shared, REVERSED_APART * shared + STRAY]))


def _largest(gaps: np.ndarray) -> np.ndarray:
    return np.abs(gaps).max(axis=tuple(range(1, gaps.ndim)), initial=0)


def _turns(grids: np.ndarray) -> Iterator[np.ndarray]:
    """The eight ways to lay down each of `[n, side, side, ...]`."""
    for face in (grids, grids.swapaxes(1, 2)):
        yield from (face, face[:, ::-1], face[:, :, ::-1], face[:, ::-1, ::-1])


def _grain(looks: np.ndarray) -> np.ndarray:
    lighter, darker = np.unpackbits(looks["grain"], axis=2).view(np.int8).swapaxes(0, 1)
    return (lighter - darker).reshape(-1, GRAIN, GRAIN)


def _detail(tones: np.ndarray) -> np.ndarray:
    return np.sqrt(sum(np.square(np.diff(tones, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2)))
