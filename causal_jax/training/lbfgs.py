"""L-BFGS for smooth convex losses, in float32 (Nocedal and Wright, algorithms 7.4 and 7.5).

SciPy's keeps bounds that we don't have, in float64, and takes longer over a step than our losses.
"""

import collections
from collections.abc import Callable, Sequence

import numpy as np

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
Pair = tuple[np.ndarray, np.ndarray, float]
MEMORY, MOST_STEPS, HALVINGS = 10, 300, 25
TOLERANCE = 1e-6
"""It stops at a step that gains less than this, or this share of a loss above one."""


def minimum(loss: Loss, start: np.ndarray, problems: int = 1) -> np.ndarray:
    """Where a function that gives its value and its slope is least.

    It may be the sum of several `problems`, each with an equal run of the values. One that is flat
    at the start stays there, as it would alone, and does not drift on rounding errors.

    >>> minimum(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), np.zeros(2)).round(3).tolist()
    [3.0, 3.0]
    """
    point, (value, slope) = start, loss(start)
    is_sloped = abs(slope).reshape(problems, -1).max(axis=1) > TOLERANCE
    moves = is_sloped.repeat(len(slope) // problems).astype(slope.dtype)
    slope = slope * moves
    pairs = collections.deque[Pair](maxlen=MEMORY)
    for _ in range(MOST_STEPS):
        if not abs(slope).max() > TOLERANCE:
            break
        step = -_newton(slope, pairs)
        for _ in range(HALVINGS):
            lower, turned = loss(point + step)
            if lower <= value + 1e-4 * float(slope @ step):
                break
            step /= 2
        else:  # Rounding hides any further gain.
            break
        turned = turned * moves
        if (curvature := float(step @ (change := turned - slope))) > 0:
            pairs.append((step, change, curvature))
        point, gain, value, slope = point + step, value - lower, lower, turned
        if gain <= TOLERANCE * max(abs(value), 1):
            break
    return point


def _newton(slope: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """The slope over the Hessian that the last steps, and their changes of slope, imply."""
    if not pairs:
        return slope / np.linalg.norm(slope)
    found, shares = slope.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(float(step @ found) / curvature)
        found -= shares[-1] * change
    _, change, curvature = pairs[-1]
    found *= curvature / float(change @ change)
    for step, change, curvature in pairs:
        found += (shares.pop() - float(change @ found) / curvature) * step
    return found
