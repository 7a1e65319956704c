"""Stage I's encoder E and generator G, for grey or colour images of any size."""

import jax
from flax import nnx

from causal_jax.models.conv import Conv
from causal_jax.models.convnet import ConvNet, GroupNorm
from causal_jax.models.precision import Dense

SEGMENT_WIDTH = 16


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


class Generator(nnx.Module):
    """Maps a latent to an image from 0 to 1, doubling its size with sub-pixel convolutions."""

    def __init__(self, width: int, shape: tuple[int, ...], *, rngs: nnx.Rngs) -> None:
        self.shape = shape
        self.start = (-(-shape[0] // 8), -(-shape[1] // 8), 64)
        self.hidden = nnx.Linear(width, 256, rngs=rngs)
        self.expand = nnx.Linear(256, self.start[0] * self.start[1] * 64, rngs=rngs)
        self.convs = nnx.List([Conv(64, 4 * 16, rngs=rngs), Conv(16, 4 * 16, rngs=rngs)])
        self.norms = nnx.List([GroupNorm(64, rngs=rngs), GroupNorm(64, rngs=rngs)])
        self.paint = Conv(16, 4 * shape[2], rngs=rngs)

    def __call__(self, z: jax.Array) -> jax.Array:
        x = jax.nn.relu(self.expand(jax.nn.relu(self.hidden(z)))).reshape(len(z), *self.start)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = _double(norm(jax.nn.relu(conv(x))))
        # No squashing: under an L1 loss a sigmoid saturates on the background and stays there.
        return 0.25 + 0.1 * _double(self.paint(x))[:, : self.shape[0], : self.shape[1]]


def _double(x: jax.Array) -> jax.Array:
    n, rows, columns, channels = x.shape
    x = x.reshape(n, rows, columns, 2, 2, channels // 4).swapaxes(2, 3)
    return x.reshape(n, 2 * rows, 2 * columns, channels // 4)
