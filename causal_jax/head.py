"""A classifier whose first layer is linear, which both estimators can exploit."""

import dataclasses
import hashlib
import re
import types
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from causal_jax.errors import InputError

Classify = Callable[[jax.Array], jax.Array]
"""Any function from `[n, features]` to `[n, classes]`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """The callable pytree `tail(z @ kernel + bias)`.

    Attributes:
        kernel: `[features, width]`. A PyTorch `Linear.weight` is its transpose.
        bias: `[width]`.
        tail: the rest of the classifier, from `[n, width]` to `[n, classes]`, or None if the
            head is linear. If it is a pytree (a `Partial`, an NNX module) its arrays are traced.

    >>> head = Head(jnp.eye(2), jnp.array([0.0, -3.0]), tail=jax.nn.relu)
    >>> head(jnp.array([[1.0, 2.0]])).tolist()
    [[1.0, 0.0]]
    """

    kernel: ArrayLike
    bias: ArrayLike
    tail: Classify | None = None

    @classmethod
    def of(cls, layer: Any, tail: Classify | None = None) -> "Head":
        """A copy of the weights of a linear layer, as they are now.

        That is an `nnx.Linear`, a `torch.nn.Linear`, or a Linen `Dense` that is bound or is given
        as its parameters, such as `variables["params"]["Dense_1"]`.
        """
        if getattr(layer, "scope", None) is not None:
            layer = layer.variables
        if isinstance(layer, Mapping):
            layer = types.SimpleNamespace(**{"bias": None, **layer.get("params", layer)})
        if getattr(getattr(layer, "kernel", None), "ndim", 0) == 2:
            kernel, bias = layer.kernel[...], None if layer.bias is None else layer.bias[...]
        elif getattr(getattr(layer, "weight", None), "ndim", 0) == 2 and hasattr(layer, "training"):
            kernel, bias = (
                None if w is None else w.detach().cpu().float().numpy().T.copy()
                for w in (layer.weight, getattr(layer, "bias", None))
            )
        else:
            raise InputError(
                f"a {type(layer).__name__} is not a linear layer with weights; give the model's "
                "last one (in Linen, bound or as its parameters), or pass the model itself in "
                "place of a Head"
            )
        return cls(kernel, np.zeros(kernel.shape[1], np.float32) if bias is None else bias, tail)

    def __call__(self, z: ArrayLike) -> jax.Array:
        hidden = jnp.matmul(jnp.asarray(z), jnp.asarray(self.kernel), precision="highest")
        hidden = hidden + jnp.broadcast_to(self.bias, hidden.shape)
        return hidden if self.tail is None else self.tail(hidden)


def as_pytree(function: Classify) -> Classify:
    """Lets a callable cross `jit`: a pytree's arrays are traced, a plain function is static."""
    return Partial(function) if jax.tree_util.all_leaves([function]) else function


def as_it_is_now(function: Classify, width: int) -> Classify:
    """A function that `jit` compiles afresh whenever what it closes over has changed."""
    traced = jax.make_jaxpr(lambda z: function(z))(jax.ShapeDtypeStruct((4, width), jnp.float32))
    digest = hashlib.sha256(re.sub("0x[0-9a-f]+", "", str(traced)).encode())
    for value in traced.consts:
        if isinstance(value, jax.core.Tracer):
            return Partial(lambda z: function(z))
        is_key = jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(value) if is_key else value).tobytes())
    return Partial(_Snapshot(function, digest.digest()))


@dataclasses.dataclass(frozen=True)
class _Snapshot:
    function: Classify
    digest: bytes

    def __call__(self, z: jax.Array) -> jax.Array:
        return self.function(z)


def _traceable(tail: Classify | None) -> Classify | None:
    return as_pytree(tail) if callable(tail) else tail


jax.tree_util.register_pytree_node(
    Head,
    lambda head: ((head.kernel, head.bias, _traceable(head.tail)), None),
    lambda _, children: Head(*children),
)
