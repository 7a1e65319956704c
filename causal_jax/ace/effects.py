"""The ACE vector and its two terms (eq. 3–9 and 17–19): checks, and the choice of estimator."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from causal_jax._internal import meshes
from causal_jax.ace import estimators, probes
from causal_jax.errors import InputError, unknown
from causal_jax.head import Classify, Head, as_it_is_now

_ESTIMATORS = {
    "exact": estimators.exact,
    "knots": estimators.knots,
    "cubic": estimators.cubic,
    "jacobian": estimators.jacobian,
    "sampling": estimators.sampling,
}
# The more features there are, the more they blur each other's curves, and the simpler those get.
_MOST_FOR_SAMPLING = 8
_LEAST_FOR_CUBIC = 128

METHODS = tuple(_ESTIMATORS)
"""The estimators that `method=` accepts, beside `"auto"`."""


def default_method(head: Classify, features: int) -> str:
    """The estimator that `method="auto"` uses for this head and number of features.

    That is `exact` for a linear `Head`. For any other head it is `sampling` up to 8 features,
    `knots` up to 127, and then `cubic`.

    >>> default_method(Head(jnp.eye(2), jnp.zeros(2)), 2), default_method(jax.nn.softmax, 384)
    ('exact', 'cubic')
    """
    if _is_linear(head):
        return "exact"
    if features <= _MOST_FOR_SAMPLING:
        return "sampling"
    return "knots" if features < _LEAST_FOR_CUBIC else "cubic"


def vectors(
    key: Array,
    head: Classify,
    z: ArrayLike,
    *,
    center: ArrayLike,
    radius: ArrayLike = 0.5,
    spread: ArrayLike | None = None,
    draws: int = 32,
    method: str = "auto",
) -> Float[Array, "examples features classes"]:
    """The average causal effect of each feature of each example on each output (eq. 3, 8, 9).

    `c[i, k] = E[y | do(z^k = z[i, k])] − E[y]`, where `y = head(z)` and every feature that is not
    intervened on is uniform on `center ± radius`. Gradients reach `z` and the head's weights. An
    example's vector never depends on the rest of the batch.

    Args:
        key: chooses the draws, which all examples and features share.
        head: any function from `[n, features]` to `[n, classes]`. A `Head` is faster.
        z: `[examples, features]`.
        center: `[features]`, the running mean of the features. It carries no gradient.
        radius: a scalar or `[features]`, half the width of the intervals (eq. 24).
        spread: a scalar or `[features]`, the running standard deviation of the features, which
            places the knots. None means 1. It carries no gradient.
        draws: how many draws of the other features to average over, best even. `knots` and
            `cubic` use more for slopes, which are cheap, and fewer for the rest.
        method: `"auto"` or one of `METHODS`; see `default_method`.

    Returns:
        `[examples, features, classes]`, in float32 or wider.

    The paper's Appendix A:

    >>> kernel, bias = jnp.array([[0.5, 2.0], [0.1, -9.0]]), jnp.array([0.3, -0.2])
    >>> z = jnp.array([[0.5, 1.0], [0.7, 9.0]])
    >>> ace = vectors(jax.random.key(0), Head(kernel, bias, jax.nn.relu), z, center=z.mean(0))
    >>> [round(float(effect), 3) for effect in ace[1, :, 0]]
    [0.05, 0.4]
    """
    z = _floats(z)
    if z.ndim != 2:
        raise InputError(f"z has shape {z.shape}; pass [examples, features], or z[None] for one")
    _check(head, z.shape[1], radius, draws)
    method = _choose(head, z.shape[1], method)
    center, spread = jax.lax.stop_gradient(
        (
            _per_feature("center", center, z.shape[1]),
            _per_feature("spread", 1.0 if spread is None else spread, z.shape[1]),
        )
    )
    intervals = estimators.FeatureRanges(center, _per_feature("radius", radius, z.shape[1]), spread)
    # A plain function may close over weights that change, which a cached compilation would miss.
    estimate = _estimate if jax.tree_util.all_leaves([head]) else _compiled_estimate
    if isinstance(head, Head) and head.tail and jax.tree_util.all_leaves([head.tail]):
        head = Head(head.kernel, head.bias, as_it_is_now(head.tail, np.shape(head.kernel)[1]))
    z = meshes.gathered(z, but_for_rows=method != "sampling")  # That one loops over the rows.
    return estimate(method, key, meshes.gathered(head), z, intervals, int(draws))


def baseline(
    key: Array, head: Classify, *, center: ArrayLike, radius: ArrayLike = 0.5, draws: int = 32
) -> Float[Array, " classes"]:
    """`E[y]` with every feature uniform on `center ± radius` (eq. 6, 19). All features share it.

    The arguments are those of `vectors`.

    >>> head = Head(jnp.array([[2.0]]), jnp.array([1.0]))
    >>> baseline(jax.random.key(0), head, center=jnp.array([3.0])).tolist()
    [7.0]
    """
    head, center = meshes.gathered((head, jax.lax.stop_gradient(_floats(center))))
    if center.ndim != 1:
        raise InputError(f"center has shape {center.shape}; pass one mean for each feature")
    _check(head, len(center), radius, draws)
    if _is_linear(head):
        return head(center[None])[0]
    radius = _per_feature("radius", radius, len(center))
    with jax.default_matmul_precision("highest"):
        return _floats(head(probes.draw_backgrounds(key, center, radius, draws))).mean(0)


def interventional_expectation(
    key: Array,
    head: Classify,
    z: ArrayLike,
    *,
    center: ArrayLike,
    radius: ArrayLike = 0.5,
    spread: ArrayLike | None = None,
    draws: int = 32,
    method: str = "auto",
) -> Float[Array, "examples features classes"]:
    """`E[y | do(z^k = z[i, k])]` (eq. 5, 18): `vectors` plus `baseline`, with their arguments."""
    effects = vectors(
        key, head, z, center=center, radius=radius, spread=spread, draws=draws, method=method
    )
    center = _per_feature("center", center, effects.shape[1])
    return effects + baseline(key, head, center=center, radius=radius, draws=draws)[None, None]


def _estimate(
    method: str,
    key: Array,
    head: Classify,
    z: Array,
    intervals: estimators.FeatureRanges,
    draws: int,
) -> Array:
    # An effect is a small difference of outputs, which TF32 or bfloat16 products would drown.
    with jax.default_matmul_precision("highest"):
        return _ESTIMATORS[method](key, head, z, intervals, draws)


_compiled_estimate = jax.jit(_estimate, static_argnames=("method", "draws"))


def _is_linear(head: Classify) -> bool:
    return isinstance(head, Head) and head.tail is None


def _choose(head: Classify, features: int, method: str) -> str:
    if method == "auto":
        return default_method(head, features)
    if method not in METHODS:
        raise unknown("ACE method", method, ("auto", *METHODS))
    if method == "exact" and not _is_linear(head):
        raise InputError("method='exact' needs a linear Head, with tail=None; use method='auto'")
    return method


def _check(head: Classify, features: int, radius: ArrayLike, draws: int) -> None:
    """Checks what is known while tracing: shapes, and options given as Python or NumPy numbers."""
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise InputError(f"draws={draws!r} must be a positive integer, and static under jit")
    if not isinstance(radius, jax.Array) and not np.all(np.greater_equal(radius, 0)):
        raise InputError(f"radius={radius} must be zero or more; the paper uses 0.5")
    if isinstance(head, Head) and np.shape(head.kernel)[:-1] != (features,):
        raise InputError(
            f"the head's kernel has shape {np.shape(head.kernel)}, but there are {features} "
            "features; it must be [features, width], the transpose of a PyTorch weight"
        )


def _floats(values: ArrayLike) -> Array:
    array = jnp.asarray(values)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _per_feature(name: str, values: ArrayLike, features: int) -> Array:
    array = _floats(values)
    if array.shape not in ((), (features,)):
        raise InputError(
            f"{name} has shape {array.shape}; pass a scalar or one value for each of the "
            f"{features} features"
        )
    return jnp.broadcast_to(meshes.gathered(array), (features,))
