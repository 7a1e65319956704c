"""Contrastive losses (eq. 12, 13 and Remark 1), on ACE vectors or on plain features.

`vectors` is `[examples, ...]`. Each loss is a mean over the batch, to which an anchor that lacks
a positive or a negative adds zero. Padding is left out.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from causal_jax.ace import effects
from causal_jax.ace.triplets import Triplets, hardest_triplets, pairs, rows_of, sample_triplets
from causal_jax.errors import InputError
from causal_jax.head import Classify


def distance(a: ArrayLike, b: ArrayLike) -> Float[Array, " examples"]:
    """The L1 distance between `a[i]` and `b[i]`, summed over all the other axes (eq. 13).

    >>> distance(jnp.array([[[1.0, 2.0], [3.0, 4.0]]]), jnp.zeros((1, 2, 2))).tolist()
    [10.0]
    """
    if jnp.shape(a) != jnp.shape(b) or not jnp.ndim(a):
        raise InputError(
            f"a has shape {jnp.shape(a)} and b {jnp.shape(b)}; both must be [examples, ...]"
        )
    difference = rows_of(a, examples := jnp.shape(a)[0]) - rows_of(b, examples)
    # Unlike `abs`, this has slope zero where the two agree, as inactive ReLU features often do.
    return (difference * jnp.sign(difference)).sum(1)


def triplet_loss(
    vectors: ArrayLike, triplets: Triplets, *, margin: ArrayLike = 0.05, relative: bool = False
) -> Float[Array, ""]:
    """The mean of `max(dist(c, c_positive) − dist(c, c_negative) + margin, 0)` (eq. 12).

    With `relative`, the two distances are first divided by their sum. The loss then does not
    depend on the scale of the vectors, and a margin lies between 0 and 1.

    >>> triplets = sample_triplets(jax.random.key(0), jnp.array([0, 0, 1]))
    >>> round(float(triplet_loss(jnp.array([[0.0], [3.0], [1.0]]), triplets, margin=0.0)), 3)
    1.0
    """
    hinges = jax.nn.relu(_gaps(vectors, triplets, relative) + margin)
    return _mean(hinges, triplets.valid, triplets.real)


def active_share(
    vectors: ArrayLike, triplets: Triplets, *, margin: ArrayLike = 0.05, relative: bool = False
) -> Float[Array, ""]:
    """The share of the triplets that add to `triplet_loss`. Near zero, that loss teaches nothing.

    >>> triplets = sample_triplets(jax.random.key(0), jnp.array([0, 0, 1]))
    >>> float(active_share(jnp.array([[0.0], [2.0], [3.0]]), triplets))
    0.5
    """
    return _mean(_gaps(vectors, triplets, relative) + margin > 0, triplets.valid, triplets.valid)


def _gaps(vectors: ArrayLike, triplets: Triplets, relative: bool) -> Array:
    rows = rows_of(vectors, len(triplets.valid))
    near, far = distance(rows, rows[triplets.positive]), distance(rows, rows[triplets.negative])
    return (near - far) / jnp.where(near + far > 1e-12, near + far, 1) if relative else near - far


def margin_loss(
    vectors: ArrayLike, triplets: Triplets, *, margin: ArrayLike = 0.5
) -> Float[Array, ""]:
    """The mean of `d(c, c_positive) + max(margin − d(c, c_negative), 0)`, with `d = 1 − cosine`.

    Remark 1 names a margin loss on similarities and gives no formula. This one pulls positives
    together and pushes negatives `margin` apart, whatever the length of the vectors.
    """
    unit = _unit(rows_of(vectors, len(triplets.valid)))
    near = 1 - (unit * unit[triplets.positive]).sum(1)
    far = 1 - (unit * unit[triplets.negative]).sum(1)
    return _mean(near + jax.nn.relu(margin - far), triplets.valid, triplets.real)


def nt_xent_loss(
    vectors: ArrayLike,
    labels: ArrayLike,
    *,
    temperature: ArrayLike = 0.1,
    mask: ArrayLike | None = None,
) -> Float[Array, ""]:
    """NT-Xent (Remark 1), with every other example of the anchor's class as a positive.

    An anchor's term is the mean over its positives p of `−log(exp(s_p) / Σ_j exp(s_j))`, where
    `s = cosine / temperature` and j runs over all other examples. `mask` is False for padding.
    """
    if isinstance(temperature, int | float) and not temperature > 0:
        raise InputError(f"temperature={temperature} must be positive; 0.1 is usual")
    positives, negatives, real = pairs(labels, mask)
    unit = _unit(rows_of(vectors, len(positives)))
    scores = jnp.matmul(unit, unit.T, precision="highest") / temperature
    scores = jnp.where(positives | negatives, scores, jnp.finfo(scores.dtype).min / 2)
    total = jnp.where(positives, -jax.nn.log_softmax(scores), 0).sum(1)
    valid = positives.any(1) & negatives.any(1)
    return _mean(total / jnp.maximum(positives.sum(1), 1), valid, real)


def penalty(
    key: Array,
    head: Classify,
    z: ArrayLike,
    labels: ArrayLike,
    *,
    center: ArrayLike,
    radius: ArrayLike = 0.5,
    spread: ArrayLike | None = None,
    draws: int = 32,
    method: str = "auto",
    margin: ArrayLike = 0.05,
    mask: ArrayLike | None = None,
    axis_name: str | None = None,
    relative: bool = False,
    hardest: bool = False,
) -> Float[Array, ""]:
    """The contrastive-ACE term of eq. 14: `triplet_loss` of the batch's ACE `vectors`.

    Add it, times the weight ρ, to a mean cross-entropy. `labels` is `[examples]`, and the other
    arguments are those of `vectors`, `sample_triplets` and `triplet_loss`. `hardest` takes
    `hardest_triplets` in place of random ones. Inside `pmap` or `shard_map`, give `axis_name` and
    the same key on every device, and triplets come from the whole batch.

    >>> from causal_jax import Head
    >>> head, z = Head(jnp.array([[2.0]]), jnp.zeros(1)), jnp.array([[0.0], [3.0], [1.0]])
    >>> labels = jnp.array([0, 0, 1])
    >>> round(float(penalty(jax.random.key(0), head, z, labels, center=z.mean(0))), 3)
    2.033
    """
    if axis_name is not None:
        # Features are far smaller than their ACE vectors, so they are what travels.
        z, labels, mask = jax.lax.all_gather((z, labels, mask), axis_name, tiled=True)
    draw_key, triplet_key = jax.random.split(key)
    vectors = effects.vectors(
        draw_key, head, z, center=center, radius=radius, spread=spread, draws=draws, method=method
    )
    choose, among = (hardest_triplets, vectors) if hardest else (sample_triplets, triplet_key)
    loss = triplet_loss(vectors, choose(among, labels, mask=mask), margin=margin, relative=relative)
    return loss if axis_name is None else jax.lax.pmean(loss, axis_name)


def _mean(terms: Array, valid: Array, real: Array) -> Array:
    return jnp.where(valid, terms, 0).sum() / jnp.maximum(real.sum(), 1)


def _unit(rows: Array) -> Array:
    """Rows of length one. A zero row stays zero, with a finite gradient."""
    squared = jnp.square(rows).sum(1, keepdims=True)
    return rows * jax.lax.rsqrt(jnp.where(squared > 1e-24, squared, 1))
