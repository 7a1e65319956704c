"""Random appearances of an image, for Stage I's two-view objective and its ERM control."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

FloatImages = Float[Array, "n height width channels"]

WARP = 0.08


def random_view(key: PRNGKeyArray, images: FloatImages, warp: float) -> FloatImages:
    """A random shape and then a random appearance, for images with values from 0 to 1."""
    warp_key, appearance_key = jax.random.split(key)
    # Without the barrier, XLA repeats the warp for each of the filter's nine taps.
    warped = jax.lax.optimization_barrier(random_warp(warp_key, images, warp))
    return random_appearance(appearance_key, warped)


def random_appearance(key: PRNGKeyArray, images: FloatImages) -> FloatImages:
    """Mixes each image with a random 3×3 filtering of itself, then rescales its brightness.

    A filter whose weights sum below zero flips the polarity.
    """
    n, height, width, channels = images.shape
    filter_key, amounts_key = jax.random.split(key)
    weights = jax.random.normal(filter_key, (3, 3, n, 1, 1, channels, channels))
    mix, span, offset = jax.random.uniform(amounts_key, (3, n, 1, 1, 1))
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")[..., None]
    filtered = sum(
        (padded[:, i : i + height, j : j + width] * weights[i, j]).sum(axis=3)
        for i in range(3)
        for j in range(3)
    )
    view = (1 - mix) * images + mix * filtered / channels**0.5
    low, high = view.min(axis=(1, 2, 3), keepdims=True), view.max(axis=(1, 2, 3), keepdims=True)
    span = 0.3 + 0.7 * span
    return (view - low) / (high - low + 1e-6) * span + offset * (1 - span)


def random_warp(key: PRNGKeyArray, images: FloatImages, strength: float) -> FloatImages:
    """Displaces pixels by a smooth random field, `strength` × the image's side in deviation."""
    n, height, width, _ = images.shape
    field = jax.image.resize(jax.random.normal(key, (n, 2, 3, 3)), (n, 2, height, width), "linear")
    field = strength * field * jnp.array([height, width]).reshape(1, 2, 1, 1)
    places = field + jnp.mgrid[:height, :width][None]

    def sample(plane: jax.Array, place: jax.Array) -> jax.Array:
        return jax.scipy.ndimage.map_coordinates(plane, list(place), order=1, mode="nearest")

    return jax.vmap(jax.vmap(sample, (2, None), 2))(images, places)
