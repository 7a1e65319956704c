"""Classifies every hybrid of two groups of rows, without holding more than a batch of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from causal_jax.head import Head
from causal_jax.segments import Segments

_UNROLLED_CLASSES = 16


class StepShape(NamedTuple):
    """The static facts of a compiled step. `batch` is how many hybrid values to hold at once."""

    segments: int
    batch: int
    effects: bool = True


class SplitRows(NamedTuple):
    """Rows taken apart by segment, so that a hybrid is one addition away.

    For a `Head`, `whole` is the first layer's output, `[groups, rows, width]`, and `shares` is
    what each segment adds to it, `[segments, groups, rows, width]`. For any other classifier
    `whole` is the features, and `shares` is None.
    """

    whole: Any
    shares: Any


def layout(classify: Any, segments: Segments) -> np.ndarray | None:
    """The segments as `split` and `predict_hybrids` want them.

    That is masks of 0 and 1 for a plain classifier. For a `Head` it is indices, `[segments,
    longest]` and padded with an index out of range, or None for equal slices in order.
    """
    if not isinstance(classify, Head):
        return segments.masks.astype(np.float32)
    index = np.full((len(segments), max(map(len, segments.groups))), segments.features, np.int32)
    for row, group in zip(index, segments.groups, strict=True):
        row[: len(group)] = group
    return None if np.array_equal(index.ravel(), np.arange(segments.features)) else index


def split(classify: Any, layout: Any, z: jax.Array, plan: StepShape) -> SplitRows:
    """Takes `[groups, rows, features]` apart."""
    if not isinstance(classify, Head):
        return SplitRows(z, None)
    kernel, bias = jnp.asarray(classify.kernel), jnp.reshape(classify.bias, (1, 1, -1))
    rows, size = z.reshape(-1, z.shape[2]), z.shape[2] // plan.segments

    def share(segment: jax.Array) -> jax.Array:
        if layout is None:
            columns = jax.lax.dynamic_slice_in_dim(rows, segment * size, size, axis=1)
            return columns @ jax.lax.dynamic_slice_in_dim(kernel, segment * size, size)
        columns = jnp.take(rows, layout[segment], axis=1, mode="clip")
        return columns @ jnp.take(kernel, layout[segment], axis=0, mode="fill", fill_value=0)

    def add(total: jax.Array, segment: jax.Array) -> tuple[jax.Array, jax.Array]:
        return total + (part := share(segment)), part

    nothing = jnp.zeros((len(rows), kernel.shape[1]), kernel.dtype)
    total, shares = jax.lax.scan(add, nothing, jnp.arange(plan.segments))
    # Explicit groups may leave features out.
    whole = (total if layout is None else rows @ kernel).reshape(*z.shape[:2], -1) + bias
    return SplitRows(whole, shares.reshape(-1, *whole.shape))


def predict(classify: Any, rows: SplitRows) -> tuple[jax.Array, jax.Array]:
    """The class of every untouched row, and whether its logits are usable: `[groups, rows]`."""
    logits = _finish(classify, rows.whole)
    return logits.argmax(axis=-1), jnp.isfinite(logits.max(axis=-1)) & ~jnp.isnan(logits).any(-1)


def predict_hybrids(
    classify: Any,
    layout: Any,
    takers: SplitRows,
    givers: SplitRows,
    partner: np.ndarray,
    plan: StepShape,
) -> jax.Array:
    """`[segments, groups, takers, givers]`: the class of each taker with a giver's segment.

    Group `g` of the takers is paired with group `partner[g]` of the givers.
    """

    def one_segment(segment: jax.Array) -> jax.Array:
        rest = takers.whole - _share(takers, layout, segment)
        given = _share(givers, layout, segment)
        if isinstance(classify, Head) and classify.tail is None:
            return _largest_sums(rest, given[partner])
        return _classify_sums(classify, rest, given, partner, plan.batch)

    return jax.lax.map(one_segment, jnp.arange(plan.segments))


def _share(rows: SplitRows, layout: Any, segment: jax.Array) -> jax.Array:
    if rows.shares is None:
        return rows.whole * layout[segment][None, None]
    return rows.shares[segment]


def _classify_sums(
    classify: Any, rest: jax.Array, given: jax.Array, partner: np.ndarray, batch: int
) -> jax.Array:
    """Classifies `rest[g, i] + given[partner[g], j]`, in tiles of at most `batch` values."""
    (groups, rows, width), columns = rest.shape, given.shape[1]
    fit = batch // (columns * width)
    height = _largest_divisor(rows, fit)
    together = _largest_divisor(groups * rows // height, fit // height)

    def classes(tile: tuple[jax.Array, jax.Array]) -> jax.Array:
        some_rest, group = tile
        logits = _finish(classify, some_rest[:, :, None] + given[group][:, None])
        return _first_largest(lambda c: logits[..., c], logits.shape[-1])

    tiles = rest.reshape(-1, together, height, width)
    partners = np.repeat(partner, rows // height).reshape(-1, together)
    return jax.lax.map(classes, (tiles, partners)).reshape(groups, rows, columns)


def _largest_divisor(number: int, most: int) -> int:
    return max(size for size in range(1, max(min(most, number), 1) + 1) if number % size == 0)


def _finish(classify: Any, values: jax.Array) -> jax.Array:
    """The logits of `SplitRows.whole` values, with any leading axes."""
    function = classify.tail if isinstance(classify, Head) else classify
    if function is None:
        return values
    return function(values.reshape(-1, values.shape[-1])).reshape(*values.shape[:-1], -1)


def _largest_sums(rest: jax.Array, given: jax.Array) -> jax.Array:
    """A linear head's classes, one logit at a time, so that no hybrid is ever stored."""
    rest, given = jnp.moveaxis(rest, -1, 0), jnp.moveaxis(given, -1, 0)
    return _first_largest(lambda c: rest[c][..., :, None] + given[c][..., None, :], len(rest))


def _first_largest(logit: Callable[[Any], jax.Array], classes: int) -> jax.Array:
    """`argmax` as a running maximum, which fuses into one vectorised pass.

    The class is a float32, as the hits made from it are. A CPU vectorises one type best.
    """

    def step(c: Any, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        best, winner = state
        value = logit(c)
        return jnp.maximum(best, value), jnp.where(value > best, c, winner).astype(jnp.float32)

    state = logit(0), jnp.zeros(logit(0).shape, jnp.float32)
    if classes > _UNROLLED_CLASSES:
        return jax.lax.fori_loop(1, classes, step, state, unroll=_UNROLLED_CLASSES)[1]
    for c in range(1, classes):
        state = step(c, state)
    return state[1]
