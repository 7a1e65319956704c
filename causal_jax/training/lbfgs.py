"""L-BFGS for smooth convex losses, in float32 (Nocedal and Wright, algorithms 7.4 and 7.5).

SciPy's keeps bounds that we don't have, in float64, and takes longer over a step than our losses.
It also takes one problem at a time, where ours share each pass over the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Sloped = tuple[np.ndarray, np.ndarray]
Losses = Callable[[np.ndarray, np.ndarray], Sloped]
"""From points `[k, size]` and the numbers of their problems, to values `[k]` and slopes."""
MEMORY, MOST_STEPS, HALVINGS = 10, 300, 25
TOLERANCE = 1e-6
"""A problem stops at a step that gains less than this, or this share of a loss above one."""


class _Pair(NamedTuple):
    """A step and its change of slope. `weight` is one over their product, or 0 to ignore them."""

    step: np.ndarray
    change: np.ndarray
    weight: np.ndarray


def minima(losses: Losses, start: np.ndarray) -> np.ndarray:
    """Where each of several problems is least, from `start` `[problems, size]`.

    Each takes the steps that it would take alone, and is left out once it is solved.

    >>> def losses(x, which):
    ...     gap = x - which[:, None]
    ...     return (gap**2).sum(axis=1), 2 * gap
    >>> minima(losses, np.zeros((3, 1))).round(3).tolist()
    [[0.0], [1.0], [2.0]]
    """
    found, which = start.copy(), np.arange(len(start))
    value, slope = losses(start, which)
    # `scale` is the inverse of the curvature along the last step. The first has length one.
    scale = 1 / np.linalg.norm(slope, axis=1).clip(TOLERANCE)
    pairs, goes_on = list[_Pair](), np.ones(len(start), bool)
    for _ in range(MOST_STEPS):
        goes_on &= abs(slope).max(axis=1) > TOLERANCE
        if not goes_on.any():
            break
        if not goes_on.all():
            which, value, slope, scale = (each[goes_on] for each in (which, value, slope, scale))
            pairs = [_Pair(*(each[goes_on] for each in pair)) for pair in pairs]
        step = _newton(-slope, pairs, scale)
        lower, turned = _shorten(step, losses, found[which], which, value, slope)
        curvature = np.vecdot(step, change := turned - slope)
        is_curved = curvature > np.finfo(start.dtype).tiny
        weight = np.divide(1, curvature, out=0 * curvature, where=is_curved)
        np.divide(curvature, np.vecdot(change, change), out=scale, where=is_curved)
        pairs = [*pairs, _Pair(step, change, weight)][-MEMORY:]
        found[which] += step
        goes_on = value - lower > TOLERANCE * abs(lower).clip(1)
        value, slope = lower, turned
    return found


def _newton(slope: np.ndarray, pairs: Sequence[_Pair], scale: np.ndarray) -> np.ndarray:
    """Divides `slope`, in place, by the Hessian that the `pairs` imply."""
    shares = []
    for step, change, weight in reversed(pairs):
        shares.append(weight * np.vecdot(step, slope))
        slope -= shares[-1][:, None] * change
    slope *= scale[:, None]
    for step, change, weight in pairs:
        slope += (shares.pop() - weight * np.vecdot(change, slope))[:, None] * step
    return slope


def _shorten(
    step: np.ndarray,
    losses: Losses,
    point: np.ndarray,
    which: np.ndarray,
    value: np.ndarray,
    slope: np.ndarray,
) -> Sloped:
    """Halves each `step`, in place, until it gains enough. Gives the values and slopes after it."""
    lower, turned = losses(point + step, which)
    for tried in range(1, HALVINGS + 1):
        fails = ~(lower <= value + 1e-4 * np.vecdot(slope, step))
        if not fails.any():
            break
        step[fails] *= 0.5 if tried < HALVINGS else 0  # By then, rounding hides any gain.
        lower[fails], turned[fails] = losses((point + step)[fails], which[fails])
    return lower, turned
