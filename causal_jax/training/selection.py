"""Choosing which weights of a run to keep, from held-out source data alone.

A rule is a pure function from what it kept so far, the run's history and the newest weights to what
it keeps now. What it keeps is a dictionary of weight lists, which a checkpoint can hold.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Leaves = list[np.ndarray]
Kept = dict[str, Leaves]
History = list[dict[str, Any]]

PATIENCE, OVERFIT_PATIENCE, TOLERANCE = 3, 6, 1.3
"""SWAD's Ns, Ne and r."""


def keep_best(kept: Kept, history: History, weights: Leaves) -> Kept:
    """The weights with the best validation accuracy; a tie goes to the lower loss."""
    ranks = [(check.get("accuracy", 0), -check.get("loss", 0)) for check in history]
    return {"chosen": [w.copy() for w in weights]} if ranks[-1] >= max(ranks) else kept


def valley(losses: Sequence[float]) -> range:
    """The checks that "SWAD: Domain Generalization by Seeking Flat Minima" averages over.

    The valley opens at the first loss that the next Ns − 1 don't improve on, and closes before the
    first Ne in a row that exceed r times the mean of those Ns. If it never opens, it is the last.

    >>> valley([5, 3, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 1])
    range(2, 6)
    """
    for start in range(len(losses) - PATIENCE + 1):
        window = losses[start : start + PATIENCE]
        if window[0] == min(window):
            limit = TOLERANCE * np.mean(window)
            ends = range(start + 1, len(losses) - OVERFIT_PATIENCE + 1)
            high = (end for end in ends if min(losses[end : end + OVERFIT_PATIENCE]) > limit)
            return range(start, next(high, len(losses)))
    return range(len(losses) - 1, len(losses))


def keep_valley(kept: Kept, history: History, dense_mean: Leaves) -> Kept:
    """The mean over the valley. `dense_mean` averages every step since the last check.

    Only the last Ne checks can still enter or leave the valley, so older ones are kept as one sum.
    """
    newest, inside = len(history) - 1, valley([check["loss"] for check in history])
    kept = kept | {str(newest): [w.copy() for w in dense_mean]}
    settled = newest - OVERFIT_PATIENCE
    if (oldest := kept.pop(str(settled), None)) is not None and settled in inside:
        kept["sum"] = _total([oldest, *([kept["sum"]] if "sum" in kept else [])])
    parts = [kept[name] for name in ("sum", *map(str, inside)) if name in kept]
    return kept | {"chosen": [np.asarray(w / len(inside)) for w in _total(parts)]}


def _total(parts: Sequence[Leaves]) -> Leaves:
    return [np.sum(same, axis=0) for same in zip(*parts, strict=True)]
