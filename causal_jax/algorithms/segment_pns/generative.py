"""Stage I of segment PNS: an encoder and a generator, trained on source images with no labels."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Model, Task, Terms, cross_entropy, setting
from causal_jax.data import views
from causal_jax.errors import InputError
from causal_jax.models import Generator
from causal_jax.models.encoder import SEGMENT_WIDTH


class Generative(GradientMethod):
    """The base of every objective."""

    segments: int = setting(8)
    supervised = False
    takes = "images"

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        network = task.network(rngs, body="segments", segments=self.segments)
        shape = task.architecture.input_shape
        return Model(network, generator=Generator(network.encoder.width, shape, rngs=rngs))


def shuffle_segments(key: jax.Array, z: jax.Array) -> jax.Array:
    """Draws from Q of eq. 22: each segment of `[n, width]` is permuted across the batch alone."""
    blocks = z.reshape(len(z), -1, SEGMENT_WIDTH)
    rows = jax.random.uniform(key, blocks.shape[:2]).argsort(axis=0)
    return jnp.take_along_axis(blocks, rows[..., None], axis=0).reshape(z.shape)


class Reconstruction(Generative):
    """Eq. 22 as written: L1 reconstruction, and latent consistency, which trains only E."""

    consistency: float = setting(0.01)

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        encoder = model.network.encoder
        z = encoder(batch.inputs)
        drawn = shuffle_segments(key, z)
        drawn, imagined = jax.lax.stop_gradient((drawn, model.generator(drawn)))
        return {
            "reconstruction": jnp.abs(model.generator(z) - batch.inputs / 255).mean(),
            "consistency": self.consistency * jnp.square(encoder(255 * imagined) - drawn).mean(),
        }


def info_nce(first: jax.Array, second: jax.Array, temperature: float) -> jax.Array:
    """The cross-entropy of finding each row's partner in the other array by cosine, both ways."""
    chex.assert_equal_shape([first, second])
    first, second = (x / jnp.linalg.norm(x, axis=1, keepdims=True) for x in (first, second))
    scores = jnp.matmul(first, second.T, precision="highest") / temperature
    partners = jnp.arange(len(scores))
    return (cross_entropy(scores, partners) + cross_entropy(scores.T, partners)).mean() / 2


class TwoViews(Generative):
    """Puts what two random views of an image share into some segments, and the rest into others.

    The generator rebuilds the second view from the `shared` segments of the first and the other
    segments of the second, and InfoNCE ties the shared segments across the views.
    """

    shared: tuple[int, ...] = (0, 1, 2)
    contrast: float = setting(0.05)
    temperature: float = setting(0.2)
    warp: float = setting(views.WARP)

    def build(self, task: Task, rngs: nnx.Rngs) -> Model:
        if not set() < set(self.shared) < set(range(self.segments)):
            raise InputError(
                f"shared={self.shared} must name some, and not all, of the segments 0 to "
                f"{self.segments - 1}"
            )
        return super().build(task, rngs)

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        both = views.random_view(key, jnp.concatenate([batch.inputs] * 2) / 255, self.warp)
        first, second = jnp.split(model.network.encoder(255 * both), 2)
        return self.terms(model, first, second, second, both[len(first) :])

    def terms(
        self, model: Model, first: jax.Array, second: jax.Array, rest: jax.Array, wanted: jax.Array
    ) -> Terms:
        """Ties `first` to `second`, and rebuilds `wanted` from `first` and `rest`."""
        shared = np.isin(np.arange(self.segments), self.shared).repeat(SEGMENT_WIDTH)
        rebuilt = model.generator(jnp.where(shared[None], first, rest))
        tie = info_nce(first[:, shared], second[:, shared], self.temperature)
        return {"reconstruction": jnp.abs(rebuilt - wanted).mean(), "contrast": self.contrast * tie}


class CrossedViews(TwoViews):
    """`TwoViews` whose other segments come from another image, so they can give only its look.

    The generator paints each image, unwarped, in the appearance of its neighbour in the batch.
    """

    def loss(self, model: Model, batch: Batch, key: jax.Array) -> Terms:
        images, (own_key, other_key) = batch.inputs / 255, jax.random.split(key)
        own = views.random_view(own_key, images, self.warp)
        others = views.random_view(other_key, jnp.roll(images, 1, axis=0), self.warp)
        first, rest = jnp.split(model.network.encoder(255 * jnp.concatenate([own, others])), 2)
        wanted = views.random_view(other_key, images, 0.0)
        return self.terms(model, first, jnp.roll(rest, -1, axis=0), rest, wanted)
