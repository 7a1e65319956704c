"""`hybrids` for a linear head, in NumPy. A small job is done before XLA could have compiled it."""

import numpy as np

from causal_jax.head import Head
from causal_jax.pns.hybrids import Plan, Split


def split(head: Head, layout: np.ndarray | None, z: np.ndarray, plan: Plan) -> Split:
    kernel, rows = np.asarray(head.kernel), z.reshape(-1, z.shape[2])
    if layout is None:
        columns = rows.reshape(len(rows), plan.segments, -1).swapaxes(0, 1)
        shares = columns @ kernel.reshape(plan.segments, -1, kernel.shape[1])
        whole = shares.sum(axis=0)
    else:
        groups = (group[group < len(kernel)] for group in layout)
        shares, whole = np.stack([rows[:, g] @ kernel[g] for g in groups]), rows @ kernel
    whole = whole.reshape(*z.shape[:2], -1) + head.bias
    return Split(whole, shares.reshape(-1, *whole.shape))


def predict(head: Head, rows: Split) -> tuple[np.ndarray, np.ndarray]:
    return rows.whole.argmax(axis=-1), np.isfinite(rows.whole.max(axis=-1))


def predict_hybrids(
    head: Head, layout: object, takers: Split, givers: Split, partner: np.ndarray, plan: Plan
) -> np.ndarray:
    """NumPy is quick only along a long last axis, so the segments and groups go there."""
    rest = np.ascontiguousarray((takers.whole - takers.shares).transpose(3, 2, 0, 1))
    given = np.ascontiguousarray(givers.shares[:, partner].transpose(3, 2, 0, 1))
    kind = np.min_scalar_type(len(rest))
    winners = np.zeros((rest.shape[1], *given.shape[1:]), kind)
    height = max(1, plan.batch // 8 // given[0].size)
    for start in range(0, len(winners), height):
        some, winner = rest[:, start : start + height, None], winners[start : start + height]
        best = some[0] + given[0]
        for label in range(1, len(rest)):
            logit = some[label] + given[label]
            np.maximum(winner, (logit > best).view(np.uint8) * kind.type(label), out=winner)
            np.maximum(best, logit, out=best)
    return np.ascontiguousarray(winners.transpose(2, 3, 0, 1))
