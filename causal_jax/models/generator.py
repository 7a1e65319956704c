"""The generator G of segment PNS, for grey or colour images of any size."""

import jax
from flax import nnx

from causal_jax.models.conv import Conv
from causal_jax.models.convnet import GroupNorm


class Generator(nnx.Module):
    """Maps latents `[n, width]` to images `[n, *shape]`, with pixels from about 0 to 1.

    It doubles a small map three times, with sub-pixel convolutions.

    >>> Generator(128, (28, 28, 1), rngs=nnx.Rngs(0))(jax.numpy.zeros((5, 128))).shape
    (5, 28, 28, 1)
    """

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
