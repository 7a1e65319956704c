"""Logistic regression, solved to its optimum. Models on the same inputs share one copy of them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from causal_jax._internal import cells, devices, meshes

SMALLEST_CELL = 0.05
"""A (domain, class) cell counts as at least this share of its class's largest."""
SMALL, LARGE, BLOCKS = 2**22, 2**27, 256
"""Sizes of input, in values. A small one is padded most, as it takes longer to trace than to solve.
A large one is kept in float16, in so many blocks, which are widened one at a time."""

MOST_STEPS, TOLERANCE = 300, 1e-6
"""L-BFGS stops at a step that gains less than this."""


class Linear(NamedTuple):
    """Linear classifiers: `kernel` is `[models, features, classes]`, `bias` `[models, classes]`."""

    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Logits `[models, n, classes]`."""
        return np.moveaxis(np.tensordot(x, self.kernel, (1, 1)), 0, 1) + self.bias[:, None]


def balancing_weights(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Weights that sum to one, and make the classes equal, and the domains equal within each.

    Under them a domain says nothing of the class, however the classes' shares differ between
    domains. A tiny cell gets less than its turn, so that a handful of examples can't dominate.
    """
    counts = np.zeros((domains.max() + 1, labels.max() + 1))
    np.add.at(counts, (domains, labels), 1)
    each = 1 / np.maximum(counts, SMALLEST_CELL * counts.max(axis=0)).clip(1)
    each /= (each * counts).sum(axis=0).clip(1e-12)
    return (weights := each[domains, labels]) / weights.sum()


def fit_small(
    x: np.ndarray, labels: np.ndarray, classes: int, decay: float, weights: np.ndarray
) -> Linear:
    """The same objective as `fit`, for one model of a few features. It compiles nothing."""
    from sklearn.linear_model import LogisticRegression

    kernel, bias = np.zeros((x.shape[1], classes)), np.full(classes, -20.0)
    if len(present := np.unique(labels)) == 1:
        bias[present] = 0
        return Linear(kernel[None], bias[None])
    # With two classes scikit-learn fits their difference, which is penalised twice as much.
    sides = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(1)
    model = LogisticRegression(C=len(sides) / decay, tol=1e-3, max_iter=1000)
    model.fit(x, labels, weights / weights.sum())
    kernel[:, present], bias[present] = model.coef_.T * sides, model.intercept_ * sides
    return Linear(kernel[None], bias[None])


def fit(
    x: np.ndarray,
    labels: np.ndarray,
    classes: int,
    *,
    decay: float,
    weights: np.ndarray,
    offsets: np.ndarray | None = None,
    reads: np.ndarray | None = None,
) -> Linear:
    """Minimises the weighted mean cross-entropy plus `decay` / 2 × the squared kernel.

    Args:
        x: `[n, features]`, standardised.
        weights: `[n]`, or `[models, n]` for a model on each weighting, such as folds.
        offsets: `[n, classes]`, added to the logits in training alone.
        reads: `[models, features]`, a mask of the columns that each model may use.

    >>> x, y = np.array([[-1.0], [1.0]]), np.array([0, 1])
    >>> fit(x, y, 2, decay=0.1, weights=np.ones(2))(x).argmax(axis=-1).tolist()
    [[0, 1]]
    """
    is_large = (values := math.prod(x.shape)) > LARGE
    blocks, per_octave = (BLOCKS, 32) if is_large else (1, 4 if values > SMALL else 1)
    height = devices.round_up(_bucket(max(-(-len(x) // blocks), 256), per_octave))

    def placed(rows: Any, dtype: Any = np.float32) -> jax.Array:
        padded = devices.empty((blocks * height, rows.shape[1]), dtype)
        cells.copy_into(padded[: len(rows)], rows)
        padded[len(rows) :] = 0
        return devices.shard(padded.reshape(blocks, height, -1), axis=1)

    added = np.zeros((len(x), classes), "f4") if offsets is None else offsets
    rows = (
        placed(x, "f2" if is_large else "f4"),
        placed(labels[:, None], "i4"),
        placed(added),
    )
    shares = [placed(w[:, None] / max(w.sum(), 1e-30)) for w in np.atleast_2d(weights)]
    masks = np.ones((1, x.shape[1]), "f4") if reads is None else reads.astype("f4")
    with meshes.only(None):
        # Each has its own search. In one joint search, the slowest model holds up all the others.
        found = [
            _solved(*rows, shares[at % len(shares)], masks[at % len(masks)], np.float32(decay))
            for at in range(max(len(shares), len(masks)))
        ]
    return Linear(*map(np.stack, zip(*devices.to_host(found), strict=True)))


def _bucket(size: int, per_octave: int) -> int:
    """Rounded up, so that a compiled solver serves other data too.

    >>> _bucket(3000, 1), _bucket(4000, 4), _bucket(4100, 4)
    (4096, 4096, 5120)
    """
    step = 1 << max(size.bit_length() - per_octave.bit_length(), 0)
    return -(-size // step) * step


@jax.jit
def _solved(
    x: jax.Array,
    labels: jax.Array,
    offsets: jax.Array,
    weights: jax.Array,
    reads: jax.Array,
    decay: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """One model's kernel `[features, classes]` and bias, from arrays `[blocks, rows, columns]`."""

    def of_blocks(function: Callable[[jax.Array], jax.Array]) -> jax.Array:
        if len(x) == 1:
            return function(x[0])[None]
        return jax.lax.map(jax.checkpoint(lambda block: function(block.astype("f4"))), x)

    # On inputs of small variance the bias would otherwise be far stiffer than the kernel.
    squares = of_blocks(lambda rows: jnp.square(rows).mean(axis=1, keepdims=True))
    unit = jnp.sqrt(16 * (weights * squares).sum()).clip(1e-6, 1)

    def unpacked(point: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A row for each class: the other way round, XLA's gradient takes three times as long.
        return point[:, :-1] * reads[None], point[:, -1] * unit

    def loss(point: jax.Array) -> jax.Array:
        kernel, bias = unpacked(point)
        logits = of_blocks(lambda rows: jnp.inner(rows, kernel, precision="highest") + bias[None])
        errors = optax.softmax_cross_entropy_with_integer_labels(logits + offsets, labels[..., 0])
        return (errors * weights[..., 0]).sum() + decay / 2 * jnp.square(kernel).sum()

    search = optax.scale_by_backtracking_linesearch(
        20, decrease_factor=0.5, increase_factor=1e6, store_grad=True
    )
    solver = optax.lbfgs(linesearch=search)

    def step(carry: Any) -> Any:
        point, state, _, taken = carry
        value, slope = optax.value_and_grad_from_state(loss)(point, state=state)
        change, state = solver.update(slope, state, point, value=value, grad=slope, value_fn=loss)
        change *= jnp.abs(slope).max() > TOLERANCE  # Rounding must not give a blank model answers.
        return point + change, state, value - optax.tree.get(state, "value"), taken + 1

    start = jnp.zeros((offsets.shape[2], x.shape[2] + 1))
    point, *_ = jax.lax.while_loop(
        lambda carry: (carry[2] > TOLERANCE) & (carry[3] < MOST_STEPS),
        step,
        (start, solver.init(start), jnp.inf, 0),
    )
    kernel, bias = unpacked(point)
    return kernel.T, bias
