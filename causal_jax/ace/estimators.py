"""The estimators of the ACE vector.

The effect of feature k depends on an example only through that feature's own value, so there is
one curve for each feature and class. `sampling` evaluates it afresh for every example. The others
fit it once, at a cost that does not depend on the batch, and spend their draws unevenly: a slope
takes one backward pass for all the features, but a point on each curve takes a pass for each.
"""

from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from causal_jax.ace import probes
from causal_jax.head import Classify, Head

Features = Float[Array, "examples features"]
Effects = Float[Array, "examples features classes"]
_Values = TypeVar("_Values", Array, np.ndarray)

# In standard deviations from the centre: where a curve is sampled, and where its curvature changes.
_KNOTS = np.array([-2.4, -1.0, 0.0, 1.0, 2.4])
_PIECES = ((-3.0, -0.7), (-0.7, 0.7), (0.7, 3.0))
_INTERVAL = np.linspace(-1, 1, 33)[1::2]  # The midpoint rule, in radii.
_LEAST_STEP = 1e-2  # Keeps knots apart when the spread and the radius are both zero.


class FeatureRanges(NamedTuple):
    """Each feature is uniform on `center ± radius` unless intervened on; its data has `spread`."""

    center: Array
    radius: Array
    spread: Array


def exact(key: Array, head: Classify, z: Features, intervals: FeatureRanges, draws: int) -> Effects:
    """`W[k] · (z[k] − center[k])`, the closed form for a linear head."""
    assert isinstance(head, Head)
    return _times(z - intervals.center[None], jnp.asarray(head.kernel))


def sampling(
    key: Array, head: Classify, z: Features, intervals: FeatureRanges, draws: int
) -> Effects:
    """The paper's Appendix A: `examples × features × draws` passes of the head."""
    backgrounds = probes.draw_backgrounds(key, intervals.center, intervals.radius, draws)
    return probes.effects(head, backgrounds, z, origins=backgrounds)


def jacobian(
    key: Array, head: Classify, z: Features, intervals: FeatureRanges, draws: int
) -> Effects:
    """The closed form, with the head's mean Jacobian in place of W."""
    backgrounds = probes.draw_backgrounds(key, intervals.center, intervals.radius, draws)
    return _times(z - intervals.center[None], probes.mean_jacobian(head, backgrounds))


def cubic(key: Array, head: Classify, z: Features, intervals: FeatureRanges, draws: int) -> Effects:
    """The mean Jacobian over `4 × draws`, bent to pass through two knots with few draws each."""
    center, radius, spread = intervals
    backgrounds = probes.draw_backgrounds(key, center, radius, 4 * draws)
    # A narrow head has few kinks, so each draw says less about its curves, and costs less.
    few = backgrounds[: _pairs(draws * np.clip(64 / len(center), 1 / 8, 1 / 2))]
    # The other features blur each curve over about radius·√(features / 3). Knots that far out
    # still see its shape, and cross enough of the head's kinks for a few draws to suffice.
    blur = radius * max(np.sqrt(len(center) / 3).item(), 1)
    step = jnp.maximum(jnp.maximum(3 * spread, blur), _LEAST_STEP)
    low, high = probes.effects(head, few, jnp.stack([-step, step]), origins=jnp.zeros_like(few))
    linear = step[:, None] * probes.mean_jacobian(head, backgrounds)
    even = (high + low) / 2
    odd = (high - low) / 2 - step[:, None] * probes.mean_jacobian(head, few)

    t = (z - center[None]) / step[None]
    # Eq. 19's baseline is the curve's mean over the feature's own interval, where odd terms cancel.
    squares = _bend(t, -1.0, 1.0) - jnp.square(radius / step)[None] / 3
    return _combine([t, squares, t * jnp.minimum(t * t, 1)], jnp.stack([linear, even, odd]))


def knots(key: Array, head: Classify, z: Features, intervals: FeatureRanges, draws: int) -> Effects:
    """A quadratic spline through five knots, each sampled with `draws / 2`."""
    center, radius, spread = intervals
    backgrounds = probes.draw_backgrounds(key, center, radius, 2 * draws)
    few = backgrounds[: _pairs(draws / 2)]
    step = jnp.maximum(jnp.maximum(spread, radius / 2), _LEAST_STEP)
    offsets = jnp.outer(_KNOTS.astype(step.dtype), step)
    heights = probes.effects(head, few, center[None] + offsets, origins=few)
    # Near the centre, the few draws err mostly in their slope, which many draws can correct.
    correction = probes.mean_jacobian(head, backgrounds) - probes.mean_jacobian(head, few)
    heights += _times(jnp.clip(offsets, -radius[None], radius[None]), correction)

    fit = np.linalg.inv(np.column_stack([np.ones(len(_KNOTS)), *_basis(_KNOTS)]))[1:]
    at_examples = _basis((z - center[None]) / step[None])
    on_interval = _basis(jnp.outer(_INTERVAL.astype(step.dtype), radius / step))
    # Eq. 19's baseline is the curve's mean over the feature's own interval.
    terms = [at - on.mean(0)[None] for at, on in zip(at_examples, on_interval, strict=True)]
    return _combine(terms, jnp.tensordot(fit.astype(heights.dtype), heights, 1))


def _pairs(draws: float) -> int:
    """Rounds up to whole mirrored pairs of draws."""
    return 2 * int(np.ceil(draws / 2))


def _times(values: Float[Array, "n features"], slopes: Float[Array, "features classes"]) -> Array:
    return values[:, :, None] * slopes[None]


def _combine(terms: list[Array], weights: Float[Array, "terms features classes"]) -> Array:
    """The sum of `_times` over the terms, as one product: its gradient takes half as long."""
    return jnp.einsum("nkt,tkc->nkc", jnp.stack(terms, axis=-1), weights)


def _basis(t: _Values) -> list[_Values]:
    """The spline's terms, other than the constant."""
    return [t] + [_bend(t, low, high) for low, high in _PIECES]


def _bend(t: _Values, low: float, high: float) -> _Values:
    """t² from `low` to `high`, and its tangents beyond, since a ReLU network ends up straight."""
    inside = t.clip(low, high)
    return inside * (2 * t - inside)
