"""A frozen backbone that runs in its own runtime, behind the interface of a family in JAX.

Its features are the network's own pooled ones and then, if they differ, its mean patch token.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.backbones.family import Family
from causal_jax.backbones.runtimes import Array, Runner, brief
from causal_jax.errors import InputError

NO_GRID = (0, 0, 0)


class FunctionRunner(Runner):
    """A function of uint8 images, which it is given as floats from 0 to 255."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def run(self, x: Array, dtype: str) -> list[Array]:
        found = jax.tree.leaves(self.function(np.round(np.asarray(x)).astype(np.uint8)))
        on_host = (y.detach().cpu().float() if hasattr(y, "detach") else y for y in found)
        return [np.asarray(y, np.float32) for y in on_host]


class FlaxRunner(Runner):
    """A copy of an NNX module, in evaluation mode. JAX can trace it like any family."""

    def __init__(self, module: nnx.Module) -> None:
        (module := nnx.clone(module)).eval()
        graph, self.state = nnx.split(module)
        self.apply = jax.jit(lambda state, x: nnx.merge(graph, state, copy=True)(x))

    def run(self, x: Array, dtype: str) -> list[Array]:
        return [y.astype(jnp.float32) for y in jax.tree.leaves(self.apply(self.state, x))]


class External(Family):
    """What a `runner` gives, as features and patch tokens. With no tokens, its grid is `NO_GRID`.

    Args:
        stored: what a saved model keeps of it: its files' bytes, or what to recognise it by.
        trial: a few normalised images, which show what its outputs are.
    """

    def __init__(
        self,
        name: str,
        runner: Runner,
        stored: Mapping[str, np.ndarray],
        trial: jax.Array,
        blue_first: bool = False,
    ) -> None:
        self.runner, self.stored, self.blue_first = runner, nnx.data(dict(stored)), blue_first
        try:
            outputs, again = (runner(self._ordered(trial)) for _ in range(2))
            pooled, tokens = _pooled_and_tokens(outputs, runner.channels_first)
        except Exception as error:  # A function may raise anything.
            raise InputError(
                f"the backbone {name} failed on images of shape {trial.shape} ({brief(error)}); it "
                "must give features [n, width] or a grid of tokens. For another size, pass --size"
            ) from error
        if not all(np.isfinite(each).all() for each in outputs):
            raise InputError(f"the backbone {name} gives NaN or infinite features; check it")
        if not all(map(are_close, outputs, again)):
            raise InputError(
                f"the backbone {name} gives other features each time; turn off its dropout and "
                "any other randomness"
            )
        self.shapes = tuple(each.shape[1:] for each in outputs)
        self.tokens_shape = NO_GRID if tokens is None else tokens.shape[1:]
        self.joins = tokens is not None and not are_close(pooled, tokens.mean(axis=(1, 2)))
        self.width = pooled.shape[1] + self.joins * self.tokens_shape[2]

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The runtime multiplies in the precision that JAX is set to."""
        runner = self.runner
        x = runner.arranged(self._ordered(x))
        if isinstance(runner, FlaxRunner):
            outputs = runner.outputs(x)
        elif isinstance(x, jax.core.Tracer):
            shapes = [jax.ShapeDtypeStruct((x.shape[0], *shape), "f4") for shape in self.shapes]
            outputs = jax.pure_callback(runner.outputs, shapes, x)
        elif runner.in_pairs:
            outputs = runner.outputs(x)
        else:
            dtype = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
            outputs = _thread().submit(runner.outputs, x, dtype).result()
        return _features_and_map(outputs, runner.channels_first, self.joins)

    def _ordered(self, x: jax.Array) -> jax.Array:
        return jnp.concatenate(jnp.split(x, 3, axis=3)[::-1], axis=3) if self.blue_first else x


def are_close(first: Array, second: Array) -> bool:
    """Equal, but for the rounding of another device."""
    first, second = np.asarray(first), np.asarray(second)
    return first.shape == second.shape and bool(
        np.linalg.norm(first - second) <= 0.01 * np.linalg.norm(first)
    )


@functools.cache
def _thread() -> futures.Executor:
    """One batch runs at a time: a runtime uses every core, and a function may keep state."""
    return futures.ThreadPoolExecutor(1, "backbone")


@functools.partial(jax.jit, static_argnums=(1, 2))
def _features_and_map(outputs: Sequence[Array], channels_first: bool, joins: bool) -> Any:
    """Tokens from before a last norm can be far larger, so they get the pooled features' scale."""
    pooled, tokens = _pooled_and_tokens(outputs, channels_first)
    if tokens is None:
        return pooled, jnp.zeros((pooled.shape[0], *NO_GRID))
    if not joins:
        return pooled, tokens
    mean = tokens.mean(axis=(1, 2))
    energy = [jnp.square(each).mean(axis=1, keepdims=True) + 1e-24 for each in (pooled, mean)]
    gain = jnp.sqrt(energy[0] / energy[1])
    return jnp.concatenate([pooled, gain * mean], axis=1), gain[:, None, None] * tokens


def _pooled_and_tokens(outputs: Sequence[Array], channels_first: bool) -> tuple[Array, Array]:
    """`[n, width]`, and any tokens `[n, rows, columns, channels]`, known by their shapes."""
    vectors = [y for y in outputs if y.ndim > 1 and math.prod(y.shape[1:]) == max(y.shape[1:])]
    pooled = vectors[0].reshape(-1, max(vectors[0].shape[1:])) if vectors else None
    tokens = next((y for y in outputs if y.ndim > 2 and not any(y is v for v in vectors)), None)
    if tokens is None and pooled is None:
        raise ValueError(f"its outputs have the shapes {[y.shape for y in outputs]}")
    if tokens is None:
        return pooled, None
    if tokens.ndim == 3:  # A class token and any registers come before the patches.
        side = math.isqrt(tokens.shape[1])
        pooled = tokens[:, 0] if pooled is None and side**2 < tokens.shape[1] else pooled
        tokens = tokens[:, -(side**2) :].reshape(-1, side, side, tokens.shape[2])
    elif tokens.shape[2] == tokens.shape[3] and (
        channels_first or tokens.shape[1] != tokens.shape[2]
    ):
        tokens = tokens.transpose(0, 2, 3, 1)
    return tokens.mean(axis=(1, 2)) if pooled is None else pooled, tokens
