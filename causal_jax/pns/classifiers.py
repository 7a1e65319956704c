"""Checks a classifier, and wraps it so that the compiled steps can call it."""

import dataclasses
import inspect
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial

from causal_jax.errors import InputError
from causal_jax.head import Head, as_it_is_now, as_pytree
from causal_jax.pns import inputs

_PROBE_ROWS = 4
_ROUNDING = 1e-2
"""The share of the logits' range by which a row's may differ from one batch to another."""


def prepare(classify: Any, features: int) -> tuple[Any, int]:
    """`classify` as a pytree that `jit` accepts, and its number of classes."""
    if not isinstance(classify, Head):
        return _traceable(classify, features)
    kernel, bias = np.asarray(classify.kernel, np.float32), np.asarray(classify.bias, np.float32)
    if kernel.ndim != 2 or len(kernel) != features or bias.shape not in (kernel.shape[1:], ()):
        raise InputError(
            f"the head has kernel {kernel.shape} and bias {bias.shape}, but z has {features} "
            "features; use [features, width] and [width] (transpose a PyTorch weight)"
        )
    width = kernel.shape[1]
    if classify.tail is None:
        tail, classes = None, _classes((_PROBE_ROWS, width))
    else:
        tail, classes = _traceable(classify.tail, width)
    return Head(kernel, np.broadcast_to(bias, width), tail), classes


def mesh_of(classify: Any, features: int) -> Mesh | None:
    """The mesh with Explicit axes that a function is tied to, by arrays that it closes over.

    `shard_map` can't take such a function. Weights that come as a pytree tie it to nothing.
    """
    if isinstance(classify, Head):
        classify, features = classify.tail, np.shape(classify.kernel)[-1]
    if not callable(classify) or jax.tree.leaves(_with_traced_weights(classify)):
        return None
    try:
        traced = jax.make_jaxpr(lambda z: classify(z))(np.zeros((_PROBE_ROWS, features), "f4"))
    except Exception:  # `prepare` explains it, or calls it on the host.
        return None
    inputs.refuse_tracers(tuple(traced.consts), "estimate", inputs.TRACING_ADVICE)
    tied = (held for held in traced.consts if jax.typeof(held).sharding.mesh.explicit_axes)
    return next((held.sharding.mesh for held in tied), None)


def calls_host(classify: Any) -> bool:
    """Whether any part of a prepared classifier runs outside JAX."""

    def on_host(part: Any) -> bool:
        return isinstance(part, Partial) and isinstance(part.func, _OnHost)

    return any(map(on_host, jax.tree.leaves(classify, is_leaf=on_host)))


def _traceable(function: Any, width: int) -> tuple[Any, int]:
    if not callable(function):
        raise InputError(f"classify must be a function or a Head, not {type(function).__name__}")
    tree = _with_traced_weights(function)
    # The second batch ends with the rows that the first starts with.
    probe = np.random.default_rng(0).random((_PROBE_ROWS + 2, width), np.float32)
    batches = probe[2:], probe[:_PROBE_ROWS] * np.array([[-1], [2], [1], [1]], "f4")
    try:
        if isinstance(tree, Partial) and not jax.tree.leaves(tree):
            tree = as_it_is_now(function, width)
        tree = jax.device_get(tree)  # Its weights may lie on any devices.
        first, second = (_call_in_a_loop(tree, rows) for rows in batches)
        traces = True
    except Exception:
        (first, second), traces = _on_host(function, batches), False
    first, second = np.asarray(first, np.float32), np.asarray(second, np.float32)
    classes = _classes(first.shape)
    if abs(first[:2] - second[2:]).max() > _ROUNDING * np.ptp([first, second]):
        raise InputError(
            "the classifier gave two answers for one row; turn off dropout and batch statistics, "
            "as with model.eval(), or in Linen deterministic=True and use_running_average=True"
        )
    return tree if traces else Partial(_OnHost(function, classes)), classes


def _with_traced_weights(function: Any) -> Any:
    """A method of a module brings its module, or `jit` would keep the first weights that it saw."""
    is_method = inspect.ismethod(function)
    tree = Partial(function.__func__, function.__self__) if is_method else as_pytree(function)
    numeric = (jax.Array, np.ndarray, np.number, int, float)
    if all(isinstance(leaf, numeric) for leaf in jax.tree.leaves(tree)):
        return tree
    return Partial(function)


@jax.jit
def _call_in_a_loop(function: Any, rows: Any) -> Any:
    """As the steps call it. A module that updates its own state fails here."""
    return jax.lax.map(lambda batch: function(batch), rows[None])[0]


def _on_host(function: Any, batches: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    try:
        return [np.asarray(function(rows), np.float32) for rows in batches]
    except Exception as error:
        raise InputError(
            f"the classifier failed on a NumPy array of shape [n, {batches[0].shape[1]}]: {error}; "
            "check that it was built for these features, and that it accepts arrays"
        ) from error


@dataclasses.dataclass(frozen=True)
class _OnHost:
    """Calls a function that JAX can't trace, such as a NumPy or PyTorch model."""

    function: Any
    classes: int

    def __call__(self, rows: Any) -> Any:
        result = jax.ShapeDtypeStruct((len(rows), self.classes), np.float32)
        return jax.pure_callback(self._run, result, rows)

    def _run(self, rows: Any) -> np.ndarray:
        return np.asarray(self.function(np.array(rows)), np.float32)


def _classes(shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != _PROBE_ROWS or shape[1] < 2:
        raise InputError(
            f"the classifier gave shape {shape} for {_PROBE_ROWS} rows; it must give [n, classes] "
            "with at least two classes (for a single logit s, give the columns 0 and s)"
        )
    return shape[1]
