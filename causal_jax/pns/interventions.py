"""The two swaps and one example's scores, as pure functions for any JAX transformation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Real, Shaped

from causal_jax._internal import meshes
from causal_jax.errors import InputError
from causal_jax.head import Classify, Head
from causal_jax.pns.scores import Rates


def necessity(
    z: Real[ArrayLike, "... features"],
    donor: Real[ArrayLike, "... features"],
    mask: Shaped[ArrayLike, "... features"],
) -> Real[Array, "... features"]:
    """`z` with the segment under `mask` replaced by the donor's (eq. 25). Leading axes broadcast.

    >>> necessity(jnp.array([1, 2]), jnp.array([8, 9]), jnp.array([True, False])).tolist()
    [8, 2]
    """
    mask, donor, z = jnp.broadcast_arrays(mask, donor, z)
    return jnp.where(mask, donor, z)


def sufficiency(
    z: Real[ArrayLike, "... features"],
    donor: Real[ArrayLike, "... features"],
    mask: Shaped[ArrayLike, "... features"],
) -> Real[Array, "... features"]:
    """The segment of `z` under `mask`, with all else from the donor (eq. 26).

    >>> sufficiency(jnp.array([1, 2]), jnp.array([8, 9]), jnp.array([True, False])).tolist()
    [1, 9]
    """
    return necessity(donor, z, mask)


def per_example(
    key: Any,
    classify: Classify,
    z: Real[ArrayLike, " features"],
    label: Int[ArrayLike, ""],
    donors: Real[ArrayLike, "donors features"],
    masks: Shaped[ArrayLike, "segments features"],
    *,
    donor_weights: Real[ArrayLike, " donors"] | None = None,
    draws: int = 64,
    soft: bool = False,
    temperature: Real[ArrayLike, ""] = 1.0,
) -> Rates:
    """One example's SF, NC, joint PNS and agreement (eq. 27–30), each `[segments]`.

    The two interventions use independent draws, so `pns = correct × (1 - nc) × (1 - sf)` has no
    bias. Draws are stratified along the order of `donors`: sort them by label for a lower error.
    For eq. 24, give each donor the weight `1 / size of its domain`; weights need not add up to 1.

    The scores count predictions, so they have no gradient, and asking for one is refused. With
    `soft=True`, `softmax(logits / temperature)` stands in for each prediction. Gradients then
    reach `z`, the donors and the classifier, and a low `temperature` gives the counts back.

    >>> donors = jnp.array([[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]])
    >>> reads_first = Head(jnp.array([[-1.0, 1.0], [0.0, 0.0]]), jnp.zeros(2))
    >>> given = jax.random.key(0), reads_first, donors[3], 1, donors, jnp.eye(2, dtype=bool)
    >>> per_example(*given).pns.tolist()
    [0.5, 0.0]
    >>> [round(score, 2) for score in per_example(*given, soft=True).pns.tolist()]
    [0.39, 0.05]
    """
    if not isinstance(temperature, jax.Array) and not np.greater(temperature, 0):
        raise InputError(f"temperature={temperature} must be above 0; for counts, leave out soft")
    weights = np.ones(np.shape(donors)[0]) if donor_weights is None else donor_weights
    arrays = jnp.asarray(z), jnp.asarray(donors), jnp.asarray(masks, bool), jnp.asarray(weights)
    classify, (z, donors, masks, weights) = meshes.gathered((classify, arrays))
    drawn = _stratified(key, weights, draws)
    with jax.default_matmul_precision("highest"):
        own = classify(z[None])
        if isinstance(classify, Head):
            without, alone = _additive_logits(classify, z, donors, drawn, masks)
        else:
            without, alone = (
                classify(
                    intervene(z, meshes.take(donors, rows), masks[:, None]).reshape(-1, len(z))
                )
                for intervene, rows in zip((necessity, sufficiency), drawn, strict=True)
            )

    def chances(logits: Array, draws: int) -> Array:
        """`[segments or 1, classes]`: how often each class is predicted."""
        wide = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
        each = jax.nn.softmax(wide / temperature) if soft else _predictions(wide)
        return each.reshape(-1, draws, each.shape[1]).mean(axis=1)

    own, without, alone = chances(own, 1), chances(without, draws), chances(alone, draws)
    truth = jax.nn.one_hot(label, own.shape[1])[None]
    correct, nc, suffices = ((each * truth).sum(axis=1) for each in (own, without, alone))
    return Rates(1 - suffices, nc, correct * (1 - nc) * suffices, (without * own).sum(axis=1))


@jax.custom_vjp
def _predictions(logits: Array) -> Array:
    return jax.nn.one_hot(logits.argmax(axis=1), logits.shape[1], dtype=logits.dtype)


def _refuse_a_gradient(_: None, slope: Any) -> tuple[None]:
    """Scores that are only reported beside a loss get no slope, and pass."""
    if isinstance(slope, jax.custom_derivatives.SymbolicZero):
        return (None,)
    raise InputError(
        "PNS scores count predictions, so their gradient is zero everywhere; pass soft=True to "
        "train on them, or put them in jax.lax.stop_gradient to use them as constants"
    )


_predictions.defvjp(
    lambda logits: (_predictions(logits.value), None), _refuse_a_gradient, symbolic_zeros=True
)


def _stratified(key: Any, weights: Array, draws: int) -> Array:
    """`[2, draws]`: twice, one index from each of `draws` equal slices of the total weight."""
    edges = jnp.cumsum(weights.astype(jnp.float32))
    share = (jnp.arange(draws)[None] + 1 - jax.random.uniform(key, (2, draws))) / draws
    wanted, found = jnp.minimum(share, 1) * edges[-1], jnp.zeros(share.shape, int)
    # A binary search. That of `searchsorted` fails under a `vmap` over an Explicit axis.
    for bit in reversed(range(len(edges).bit_length())):
        found += 2**bit * (meshes.take(edges, found + 2**bit - 1) < wanted)
    return found


def _additive_logits(
    head: Head, z: Array, donors: Array, drawn: Array, masks: Array
) -> tuple[Array, ...]:
    """Both interventions from shares of the first layer. `vmap` computes the donors' only once."""
    kernel = jnp.asarray(head.kernel)
    blocks = masks[:, :, None] * kernel[None]

    def parts(rows: Array) -> tuple[Array, Array]:
        shares = jnp.einsum("nf,kfw->nkw", rows, blocks)
        return shares, Head(kernel, head.bias)(rows)[:, None] - shares

    (segment, rest), (donor_segment, donor_rest) = parts(z[None]), parts(donors)
    hidden = (
        rest + meshes.take(donor_segment, drawn[0]),
        segment + meshes.take(donor_rest, drawn[1]),
    )
    tail = (lambda values: values) if head.tail is None else head.tail
    return tuple(tail(values.swapaxes(0, 1).reshape(-1, kernel.shape[1])) for values in hidden)
