"""A fully connected network, which the predictors and the feature adapter are made of."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.tree_util import Partial

from causal_jax.head import Head

FEW_OUTPUTS = 16


class MLP(nnx.Module):
    """Linear layers, with a ReLU between them and, optionally, after the last."""

    def __init__(
        self,
        features: int,
        outputs: int,
        *,
        hidden: Sequence[int] = (),
        final_relu: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        widths = features, *hidden, outputs
        # A small start keeps directions that the sources never exercise from adding noise later.
        small = nnx.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        layer = functools.partial(nnx.Linear, kernel_init=small, dot_general=_product, rngs=rngs)
        self.layers = nnx.List(itertools.starmap(layer, itertools.pairwise(widths)))
        self.final_relu = final_relu
        self.width = outputs

    @classmethod
    def linear(cls, kernel: np.ndarray, bias: np.ndarray) -> Self:
        """One layer with these weights."""
        arrays = iter((bias, kernel))  # A pytree's leaves come in the order of their names.
        blank = _blank(cls, *kernel.shape)
        return jax.tree.map(lambda _: np.asarray(next(arrays), np.float32), blank)

    def __call__(self, x: jax.Array) -> jax.Array:
        return _TAILS[self.final_relu](self.weights()[1:], self.layers[0](x))

    def weights(self) -> list[tuple[jax.Array, jax.Array]]:
        """Each layer's kernel and bias."""
        layers: Any = self.layers
        return [(layer.kernel[...], layer.bias[...]) for layer in layers]

    def as_head(self) -> Head:
        """The same function as a `Head`, which the estimators have fast paths for."""
        first, *rest = self.weights()
        if not rest and not self.final_relu:
            return Head(*first)
        return Head(*first, Partial(_TAILS[self.final_relu], rest))


def _product(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    return _onto_few(x, kernel) if kernel.shape[1] <= FEW_OUTPUTS else x @ kernel


@jax.custom_jvp
def _onto_few(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return x @ kernel


@_onto_few.defjvp
def _by_rows(primals: Any, tangents: Any) -> Any:
    """With a row for each output, XLA's gradient is twice as fast. The barrier keeps them rows."""
    return jax.jvp(lambda x, k: jnp.inner(x, jax.lax.optimization_barrier(k.T)), primals, tangents)


@functools.cache
def _blank(kind: Any, features: int, outputs: int) -> MLP:
    return jax.eval_shape(lambda: kind(features, outputs, rngs=nnx.Rngs(0)))


def _tail(layers: list[tuple[jax.Array, jax.Array]], x: jax.Array) -> jax.Array:
    for kernel, bias in layers:
        x = jax.nn.relu(x) @ kernel + bias[None]
    return x


_TAILS: dict[bool, Any] = {False: _tail, True: lambda layers, x: jax.nn.relu(_tail(layers, x))}
"""All that follows the first layer, without and with a final ReLU."""
