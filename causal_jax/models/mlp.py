"""Fully connected networks: the classifier, the domain predictor and the feature adapter."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.tree_util import Partial

from causal_jax.errors import InputError
from causal_jax.head import Head


class MLP(nnx.Module):
    """Linear layers through `widths`, with a ReLU between them and, optionally, after the last."""

    def __init__(self, widths: Sequence[int], *, final_relu: bool = False, rngs: nnx.Rngs) -> None:
        # A small start keeps directions that the sources never exercise from adding noise later.
        small = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        self.layers = nnx.List(
            [nnx.Linear(a, b, kernel_init=small, rngs=rngs) for a, b in itertools.pairwise(widths)]
        )
        self.final_relu = final_relu
        self.width = widths[-1]

    @staticmethod
    def linear(kernel: np.ndarray, bias: np.ndarray) -> "MLP":
        """One layer with these weights."""
        arrays = iter((bias, kernel))  # A pytree's leaves come in the order of their names.
        return jax.tree.map(lambda _: np.asarray(next(arrays), np.float32), _blank(kernel.shape))

    def __call__(self, x: jax.Array) -> jax.Array:
        outputs = _tail(self.final_relu, self.weights()[1:], self.layers[0](x))
        if (offsets := getattr(self, "offsets", None)) is None:
            return outputs
        if offsets.shape != outputs.shape:
            raise InputError(
                "to ignore a shortcut, a method must call its network on the whole batch at once; "
                "do that, and then part the logits with batch.by_domain"
            )
        return outputs + offsets

    @contextlib.contextmanager
    def offset_by(self, offsets: jax.Array | None) -> Iterator[None]:
        """Adds `offsets` to every batch of outputs in the block, whatever loss is taken of them."""
        if offsets is None:
            yield
            return
        self.offsets = nnx.data(offsets)
        yield
        del self.offsets

    def weights(self) -> list[tuple[jax.Array, jax.Array]]:
        """Each layer's kernel and bias."""
        layers: Any = self.layers
        return [(layer.kernel[...], layer.bias[...]) for layer in layers]

    def on_host(self, x: np.ndarray) -> np.ndarray:
        """The same function in NumPy."""
        for at, (kernel, bias) in enumerate(self.weights()):
            x = (np.maximum(x, 0) if at else x) @ np.asarray(kernel) + np.asarray(bias)
        return np.maximum(x, 0) if self.final_relu else x

    def as_head(self) -> Head:
        """The same function as a `Head`, which the estimators have fast paths for."""
        first, *rest = self.weights()
        if not rest and not self.final_relu:
            return Head(*first)
        return Head(*first, Partial(_relu_tail if self.final_relu else _linear_tail, rest))


@functools.cache
def _blank(widths: tuple[int, ...]) -> MLP:
    return jax.eval_shape(lambda: MLP(widths, rngs=nnx.Rngs(0)))


def _tail(final_relu: bool, layers: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> jax.Array:
    x = _linear_tail(layers, x)
    return jax.nn.relu(x) if final_relu else x


def _linear_tail(layers: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> jax.Array:
    for kernel, bias in layers:
        x = jax.nn.relu(x) @ kernel + bias[None]
    return x


def _relu_tail(layers: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> jax.Array:
    return _tail(True, layers, x)
