"""Deciding which segments, and which sources' own cues, look like shortcuts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causal_jax.audit.result import Audit

GAP = 0.3
"""A segment is one domain's own cue when it does this much better there than in another..."""
USELESS = 0.25
"""...where it gets no more than this share of the way from guessing to perfect."""
FOCUS = 0.3
"""A ninth of the picture that holds this share of a segment's activation is worth naming."""
PLACES = (
    ("top left corner", "top edge", "top right corner"),
    ("left edge", None, "right edge"),
    ("bottom left corner", "bottom edge", "bottom right corner"),
)


class Shortcut(NamedTuple):
    """Row `row` of the segments and cues gives the class in one source, and not in another."""

    row: int
    best: tuple[str, float]
    worst: tuple[str, float]
    place: str | None


def shortcuts(audit: Audit) -> Iterator[Shortcut]:
    """Those that are sufficient in one source and useless in another."""
    if (scores := audit.scores) is None:
        return
    summary, kept = audit.summary, audit.summary.segments
    names = list(summary.sources) if kept else scores.domains
    alone = np.array([*kept.alone, *kept.cues.values()]) if kept else 1 - scores.sf.T
    counts = np.array([summary.sources[name].examples for name in names])
    chance = 1 / len(summary.classes)
    for row, accuracy in enumerate(alone):
        pair = best, worst = [accuracy.argmax(), accuracy.argmin()]
        gap, noise = accuracy[best] - accuracy[worst], np.sqrt((0.25 / counts[pair]).sum())
        if gap >= max(GAP, 3 * noise) and accuracy[worst] <= chance + USELESS * (1 - chance):
            place = focus(audit.gallery["maps"][row]) if "maps" in audit.gallery else None
            ends = (names[best], accuracy[best]), (names[worst], accuracy[worst])
            yield Shortcut(row, *ends, place)


def excess(maps: np.ndarray) -> np.ndarray:
    """How far each place of `[..., rows, columns]` stands above the median of its map."""
    return np.maximum(maps - np.median(maps, axis=(-2, -1), keepdims=True), 0)


def focus(maps: np.ndarray) -> str | None:
    """The edge or corner where `[examples, rows, columns]` maps gather, if there is one."""
    mass = excess(maps) ** 2
    mass = (mass / (mass.sum(axis=(1, 2), keepdims=True) + 1e-30)).mean(axis=0)
    ninths = np.kron(mass, np.ones((3, 3)) / 9).reshape(3, len(mass), 3, -1).sum(axis=(1, 3))
    row, column = divmod(int(ninths.argmax()), 3)
    return PLACES[row][column] if ninths.max() >= FOCUS else None
