"""The classifier that every method produces: inputs → encoder → neck → head → logits."""

import dataclasses
import functools
from typing import Any, Literal, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.models.encoder import Encoder
from causal_jax.models.mlp import MLP
from causal_jax.models.predictors import Classifier

BodyKind = Literal["identity", "adapter", "convnet", "segments", "backbone"]


class Blueprint(Protocol):
    """The configuration of a pretrained body."""

    def build(self, rngs: nnx.Rngs) -> nnx.Module: ...


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a `Network`. Saved models carry it.

    Attributes:
        input_shape: `(features,)` or `(height, width, channels)`.
        classes: the number of logits.
        body: the kind of encoder.
        widths, strides: of the body's layers.
        segments: the number of blocks that a `segments` body gives.
        backbone: the configuration of a `backbone` body.
        unit_length: whether each feature vector is first scaled to length one.
        neck: the widths of layers between the encoder and the head.
        head: one linear layer, or three of widths K/2, K/4 and `classes`.
        final_relu: whether a ReLU follows the head's last layer.
        context: what a domain's mean is joined to: the `input` (ARM) or the `features` (MTL).
        dtype: the type that the body computes in.
        column_scales: whether each input feature has a scale of its own.
    """

    input_shape: tuple[int, ...]
    classes: int
    body: BodyKind = "identity"
    widths: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    segments: int = 8
    backbone: Blueprint | None = None
    unit_length: bool = False
    neck: tuple[int, ...] = ()
    head: Literal["linear", "mlp"] = "linear"
    final_relu: bool = False
    context: Literal["none", "input", "features"] = "none"
    dtype: str = "float32"
    column_scales: bool = False

    @classmethod
    def from_json(cls, content: dict[str, Any], backbone: Blueprint | None) -> Self:
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in content.items()}
        return cls(**fields | {"backbone": backbone})


class Network(nnx.Module):
    """A whole classifier. `backbone` supplies pretrained weights for a `backbone` body."""

    def __init__(
        self, architecture: Architecture, *, rngs: nnx.Rngs, backbone: nnx.Module | None = None
    ) -> None:
        self.architecture = plan = architecture
        body: Any = backbone or (
            plan.backbone.build(rngs) if plan.backbone and plan.body == "backbone" else plan.body
        )
        self.encoder = Encoder(
            plan.input_shape,
            body,
            widths=plan.widths,
            strides=plan.strides,
            segments=plan.segments,
            dtype=plan.dtype,
            unit_length=plan.unit_length,
            column_scales=plan.column_scales,
            context=plan.context == "input",
            rngs=rngs,
        )
        width = plan.neck[-1] if plan.neck else self.encoder.width
        neck = (
            MLP(self.encoder.width, width, hidden=plan.neck[:-1], rngs=rngs) if plan.neck else None
        )
        self.neck: MLP | None = nnx.data(neck)
        hidden = [max(width // n, plan.classes) for n in (2, 4)] if plan.head == "mlp" else []
        inputs = 2 * width if plan.context == "features" else width
        self.head = Classifier(
            inputs, plan.classes, hidden=hidden, final_relu=plan.final_relu, rngs=rngs
        )

    @staticmethod
    def linear(
        plan: Architecture, mean: Any, scale: Any, head: Classifier | None = None
    ) -> "Network":
        """A network that only scales its inputs before its `head`. Making it compiles nothing."""
        network = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), _blank(plan))
        network.encoder.scaler.mean.set_value(np.asarray(mean, np.float32))
        network.encoder.scaler.scale.set_value(np.asarray(scale, np.float32))
        return network.with_layers(head=head)

    def __call__(self, inputs: jax.Array, context: jax.Array | None = None) -> jax.Array:
        """Logits. A network with a context needs the mean of `context_of` over the domain."""
        if context is not None:
            context = jnp.broadcast_to(context, (len(inputs), *context.shape))
        features = self.encoder(inputs, context)
        if context is not None and self.architecture.context == "features":
            features = jnp.concatenate([features, context], axis=-1)
        return self.classify(features)

    def classify(self, features: jax.Array) -> jax.Array:
        """Logits from the encoder's output."""
        return self.head(features if self.neck is None else self.neck(features))

    def with_layers(self, *, neck: MLP | None = None, head: Classifier | None = None) -> "Network":
        """A network that shares this one's encoder, with another neck or head."""
        network = jax.tree.map(lambda leaf: leaf, self)
        network.encoder, network.neck = self.encoder, neck or self.neck
        network.head = head or self.head
        network.architecture = dataclasses.replace(
            self.architecture,
            neck=(neck.width,) if neck else self.architecture.neck,
            head="linear" if len(network.head.layers) == 1 else "mlp",
            final_relu=network.head.final_relu,
        )
        return network

    def context_of(self, inputs: jax.Array) -> jax.Array:
        """Each example's contribution to its domain's context."""
        encoder = self.encoder
        if encoder.context is None:
            return encoder(inputs)
        return encoder.context(encoder.scaler(inputs) / encoder.unit)


@functools.cache
def _blank(plan: Architecture) -> Network:
    return jax.eval_shape(lambda: Network(plan, rngs=nnx.Rngs(0)))
