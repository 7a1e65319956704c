"""Positives and negatives (eq. 10, 11), chosen with static shapes so that `jit` works."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool

from causal_jax._internal import meshes
from causal_jax.errors import InputError


class Triplets(NamedTuple):
    """For each anchor in a batch, two other rows of it. Each field is `[examples]`.

    Attributes:
        positive: the index of another example of the anchor's class.
        negative: the index of an example of another class.
        valid: whether both exist. Where they don't, the indices are in range but mean nothing.
        real: False for padding, which a loss leaves out of its mean.
    """

    positive: Array
    negative: Array
    valid: Array
    real: Array


def sample_triplets(key: Array, labels: ArrayLike, *, mask: ArrayLike | None = None) -> Triplets:
    """Draws one positive and one negative for each anchor, uniformly from the whole batch.

    Args:
        key: a random key.
        labels: `[examples]`, class indices.
        mask: `[examples]`, False for padding, which is neither an anchor nor drawn.

    >>> triplets = sample_triplets(jax.random.key(0), jnp.array([0, 1, 0]))
    >>> triplets.valid.tolist(), int(triplets.positive[0]), int(triplets.negative[0])
    ([True, False, True], 2, 1)
    """
    positives, negatives, real = pairs(labels, mask)
    # The two sets are disjoint, so one table of random scores gives independent choices.
    luck = jax.random.uniform(key, positives.shape)
    return _highest(luck, luck, positives, negatives, real)


def hardest_triplets(
    vectors: ArrayLike, labels: ArrayLike, *, mask: ArrayLike | None = None
) -> Triplets:
    """For each anchor, its farthest positive and its nearest negative by the L1 distance.

    `vectors` is `[examples, ...]`, and the rest is as in `sample_triplets`.

    >>> labels = jnp.array([0, 0, 0, 1, 1])
    >>> triplets = hardest_triplets(jnp.array([[0.0], [1], [5], [2], [9]]), labels)
    >>> int(triplets.positive[0]), int(triplets.negative[0])
    (2, 3)
    """
    positives, negatives, real = pairs(labels, mask)
    rows = jax.lax.stop_gradient(rows_of(vectors, len(real)))
    apart = jnp.abs(rows[:, None] - rows[None]).sum(axis=2)
    return _highest(apart, -apart, positives, negatives, real)


def _highest(
    as_positive: Array, as_negative: Array, positives: Array, negatives: Array, real: Array
) -> Triplets:
    return Triplets(
        positive=jnp.where(positives, as_positive, -jnp.inf).argmax(1),
        negative=jnp.where(negatives, as_negative, -jnp.inf).argmax(1),
        valid=positives.any(1) & negatives.any(1),
        real=real,
    )


def rows_of(vectors: ArrayLike, examples: int) -> Array:
    """Each example's vector, flat and in float32 or wider. Any row may be paired with any other."""
    array = meshes.gathered(jnp.asarray(vectors))
    if array.shape[:1] != (examples,):
        raise InputError(
            f"the vectors have shape {array.shape}, but there are {examples} labels; "
            "pass one label for each example"
        )
    return jax.lax.collapse(array, 1).astype(jnp.promote_types(array.dtype, jnp.float32))


def pairs(
    labels: ArrayLike, mask: ArrayLike | None
) -> tuple[Bool[Array, "n n"], Bool[Array, "n n"], Bool[Array, " n"]]:
    """Each anchor's positive set (eq. 10) and negative set (eq. 11) as a row; then the mask."""
    labels, mask = meshes.gathered((jnp.asarray(labels), mask))
    if labels.ndim != 1 or not len(labels):
        raise InputError(f"labels has shape {labels.shape}; pass one class index for each example")
    real = jnp.ones(labels.shape, bool) if mask is None else jnp.asarray(mask, bool)
    if real.shape != labels.shape:
        raise InputError(f"mask has shape {real.shape}; it must match labels, {labels.shape}")
    allowed = real[:, None] & real[None] & ~jnp.eye(len(labels), dtype=bool)
    same = labels[:, None] == labels[None]
    return allowed & same, allowed & ~same, real
