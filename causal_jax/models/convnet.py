"""The small convolutional network that DomainBed trains on MNIST."""

import jax
import jax.numpy as jnp
from flax import nnx

from causal_jax.errors import InputError
from causal_jax.models.conv import Conv


class GroupNorm(nnx.Module):
    """Standardises each group of neighbouring channels of each image, then scales and shifts."""

    def __init__(self, channels: int, groups: int = 8, *, rngs: nnx.Rngs) -> None:
        if groups < 1 or channels % groups:
            raise InputError(
                f"{channels} channels can't be split into {groups} equal groups; "
                "use a width that is a multiple of the number of groups"
            )
        self.groups = groups
        self.scale = nnx.Param(jnp.ones(channels))
        self.bias = nnx.Param(jnp.zeros(channels))

    def __call__(self, x: jax.Array) -> jax.Array:
        # As sums over the pixels and then one multiply-add, the layer and its gradient each pass
        # over the map only twice. All else is done on arrays of one value an image and channel.
        wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        mean = self._group_mean(wide)
        variance = jnp.maximum(self._group_mean(wide * wide) - mean * mean, 0)
        gain = self.scale[...][None] * jax.lax.rsqrt(variance + 1e-5)
        shift = self.bias[...][None] - gain * mean
        return (wide * gain[:, None, None] + shift[:, None, None]).astype(x.dtype)

    def _group_mean(self, x: jax.Array) -> jax.Array:
        """`[n, channels]`: the mean over the pixels and over each channel's group."""
        members = x.shape[3] // self.groups
        means = x.mean(axis=(1, 2)).reshape(-1, self.groups, members).mean(axis=2, keepdims=True)
        return jnp.broadcast_to(means, (*means.shape[:2], members)).reshape(-1, x.shape[3])


class ConvLayer(nnx.Module):
    """A 3×3 convolution with a bias, then ReLU, then group norm."""

    def __init__(self, inputs: int, outputs: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = Conv(inputs, outputs, 3, stride, rngs=rngs)
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.norm = GroupNorm(outputs, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(jax.nn.relu(self.conv(x) + self.bias[...][None, None, None]))


class ConvNet(nnx.Module):
    """Maps float images `[n, height, width, channels]` to features `[n, self.width]`.

    The defaults give the MNIST network of "In Search of Lost Domain Generalization".

    >>> net = ConvNet(1, (8, 16), (1, 2), rngs=nnx.Rngs(0))
    >>> [part.shape for part in net.features_and_map(jnp.ones((5, 28, 28, 1)))]
    [(5, 16), (5, 14, 14, 16)]
    """

    def __init__(
        self,
        channels: int,
        widths: tuple[int, ...] = (64, 128, 128, 128),
        strides: tuple[int, ...] = (1, 2, 1, 1),
        *,
        rngs: nnx.Rngs,
    ) -> None:
        if not widths or len(widths) != len(strides):
            raise InputError(
                f"there are {len(widths)} widths and {len(strides)} strides; "
                "give one of each for every layer, and at least one layer"
            )
        plan = zip((channels, *widths[:-1]), widths, strides, strict=True)
        self.layers = nnx.List([ConvLayer(*layer, rngs) for layer in plan])
        self.width = widths[-1]

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.features_and_map(x)[0]

    def features_and_map(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The features, and the map `[n, rows, columns, self.width]` whose mean they are."""
        for layer in self.layers:
            x = layer(x)
        return x.mean(axis=(1, 2)), x
