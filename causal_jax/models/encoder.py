"""The encoder of both papers: from images or feature vectors to a representation."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax.errors import InputError, unknown
from causal_jax.models.conv import Conv
from causal_jax.models.convnet import ConvNet
from causal_jax.models.mlp import MLP
from causal_jax.models.precision import Dense, run_in

SEGMENT_WIDTH = 16
WIDTHS = {
    "identity": (),
    "adapter": (64,),
    "convnet": (64, 128, 128, 128),
    "segments": (16, 32, 64),
}
"""The usual layers of each kind of body."""


class SegmentEncoder(nnx.Module):
    """Three strided convolutions and a linear map to `segments` blocks of 16 values.

    Each block is layer-normalised alone. That bounds the latent-consistency term, which diverges
    without it, and lets no block's content leak into another through a shared norm.
    """

    def __init__(
        self, shape: tuple[int, ...], widths: tuple[int, ...], segments: int, *, rngs: nnx.Rngs
    ) -> None:
        self.trunk = ConvNet(shape[2], widths, (2,) * len(widths), rngs=rngs)
        rows, columns = (-(-side // 2 ** len(widths)) for side in shape[:2])
        self.width = segments * SEGMENT_WIDTH
        self.project = Dense(rows * columns * widths[-1], self.width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        z = self.project(self.trunk.features_and_map(x)[1].reshape(x.shape[0], -1))
        blocks = z.reshape(x.shape[0], -1, SEGMENT_WIDTH)
        return jax.nn.standardize(blocks, axis=-1).reshape(z.shape)


class Scaler(nnx.Module):
    """Centres and scales inputs with statistics of the training sources."""

    def __init__(self, channels: int, unit_length: bool, column_scales: bool) -> None:
        self.mean = nnx.BatchStat(jnp.zeros(channels))
        self.scale = nnx.BatchStat(jnp.ones((channels,) * column_scales))
        self.unit_length = unit_length

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.astype(jnp.float32)
        if self.unit_length:
            x = x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True) + 1e-24)
        mean, scale = (jnp.broadcast_to(each[...], x.shape) for each in (self.mean, self.scale))
        return (x - mean) / scale


class ContextNetwork(nnx.Module):
    """ARM's context network, and the linear map that brings its output to the input's shape."""

    def __init__(self, shape: tuple[int, ...], rngs: nnx.Rngs) -> None:
        layer = nnx.Linear if len(shape) == 1 else Conv
        self.first, self.second = layer(shape[-1], 16, rngs=rngs), layer(16, 16, rngs=rngs)
        self.join = nnx.Linear(16, shape[-1], kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.second(jax.nn.relu(self.first(x)))


class Encoder(nnx.Module):
    """Maps inputs `[n, *shape]` to float32 features `[n, self.width]`.

    Args:
        shape: `(height, width, channels)` or `(features,)`.
        body: for images, `segments` is the E of segment PNS, and `convnet` is DomainBed's network
            for MNIST. For vectors, `adapter` is layers with ReLUs, and `identity` is nothing. It
            may also be an NNX module with a `width`, such as a pretrained backbone.
        widths, strides: of the body's layers, in place of the usual ones.
        segments: how many blocks of 16 values the `segments` body gives.
        dtype: `bfloat16` rounds what goes into the body's products.
        unit_length, column_scales, context: as in `Architecture`, which `fit` fills in.

    Inputs first go through `scaler`, which changes nothing until its `mean` and `scale` are set.

    >>> encoder = Encoder((32, 32, 1), segments=4, rngs=nnx.Rngs(0))
    >>> encoder(jnp.zeros((5, 32, 32, 1))).shape
    (5, 64)
    """

    def __init__(
        self,
        shape: Sequence[int],
        body: Literal["segments", "convnet", "adapter", "identity"] | nnx.Module = "segments",
        *,
        widths: Sequence[int] = (),
        strides: Sequence[int] = (),
        segments: int = 8,
        dtype: str = "float32",
        unit_length: bool = False,
        column_scales: bool = False,
        context: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        shape, self.dtype, is_given = tuple(shape), dtype, not isinstance(body, str)
        self.scaler = Scaler(shape[-1], unit_length, column_scales)
        if is_given and not hasattr(body, "width"):
            raise InputError("a body of your own must state its number of features, as `width`")
        self.body: Any = body if is_given else _body(body, shape, widths, strides, segments, rngs)
        self.width: int = getattr(self.body, "width", shape[0])
        self.context = ContextNetwork(shape, rngs) if context else None
        # A backbone does its own scaling, so its input is still in pixel units.
        self.unit = 64.0 if is_given else 1.0

    def __call__(self, inputs: jax.Array, context: jax.Array | None = None) -> jax.Array:
        x = self.scaler(inputs)
        if self.context is not None and context is not None:
            x = x + self.unit * self.context.join(context)
        return x if self.body is None else run_in(self.dtype, self.body, x)


def _body(
    kind: Any,
    shape: tuple[int, ...],
    widths: Sequence[int],
    strides: Sequence[int],
    segments: int,
    rngs: nnx.Rngs,
) -> nnx.Module | None:
    if kind not in WIDTHS:
        raise unknown("body", kind, WIDTHS)
    if kind == "identity":
        return None
    if len(shape) != (1 if kind == "adapter" else 3):
        raise InputError(
            f"the {kind!r} body can't read inputs of shape {shape}; use 'adapter' for (features,), "
            "and 'segments' or 'convnet' for (height, width, channels)"
        )
    widths = tuple(widths or WIDTHS[kind])
    if kind == "adapter":
        return MLP(shape[0], widths[-1], hidden=widths[:-1], final_relu=True, rngs=rngs)
    if kind == "segments":
        return SegmentEncoder(shape, widths, segments, rngs=rngs)
    usual = [2 if layer == 1 else 1 for layer in range(len(widths))]
    return ConvNet(shape[2], widths, tuple(strides or usual), rngs=rngs)
