"""DomainBed's training augmentation. The host only draws the changes, and the device makes them.

A crop of 70–100% of the area, a flip, colour jitter of 0.3, and grey one time in ten. The jitter's
four steps come in a fixed order, where DomainBed shuffles them.
"""

import jax
import jax.numpy as jnp
import numpy as np

ATTEMPTS, WIDEST = 10, 4 / 3
JITTER, GREY = 0.3, 0.1
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def draw(rng: np.random.Generator, aspects: np.ndarray) -> np.ndarray:
    """The changes `[n, 9]` to images whose originals are `aspects` times as wide as high.

    A row holds the crop's top, left, height and width, as shares of the image, with a negative
    width for a flip. Then come brightness, contrast, saturation, hue, and whether it turns grey.
    """
    n, tries = len(aspects), (len(aspects), ATTEMPTS)
    area, shape = rng.uniform(0.7, 1, tries), WIDEST ** rng.uniform(-1, 1, tries) / aspects[:, None]
    # If no random crop fits, the last resort is the centre, at the nearest shape that is allowed.
    nearest = aspects.clip(1 / WIDEST, WIDEST) / aspects
    centre = np.stack([1 / nearest, nearest], axis=-1).clip(max=1)
    sizes = np.sqrt(np.stack([area / shape, area * shape], axis=-1))
    sizes = np.concatenate([sizes, centre[:, None]], axis=1)
    first = (sizes <= 1).all(axis=-1).argmax(axis=1)
    size = sizes[np.arange(n), first]
    corner = (1 - size) * np.where(first[:, None] < ATTEMPTS, rng.random((n, 2)), 0.5)
    flipped = rng.random(n) < 0.5
    corner[flipped, 1] += size[flipped, 1]
    size[flipped, 1] *= -1
    jitter = rng.uniform(-JITTER, JITTER, (n, 4))
    return np.column_stack([corner, size, jitter, rng.random(n) < GREY]).astype(np.float32)


@jax.vmap
def apply(image: jax.Array, changes: jax.Array) -> jax.Array:
    """Images `[n, height, width, channels]` with `draw`'s changes, as floats from 0 to 255."""
    top, left, height, width, brightness, contrast, saturation, hue, grey = changes
    x = _resampled(_resampled(image.astype(jnp.float32), top, height, 0), left, width, 1)
    x = _blended(x, jnp.zeros(()), brightness)
    x = _blended(x, _grey(x).mean(), contrast)
    if x.shape[2] == 1:
        return x
    x = _turned(_blended(x, _grey(x), saturation), hue)
    return jnp.where(grey, _grey(x), x)


def _resampled(x: jax.Array, start: jax.Array, extent: jax.Array, axis: int) -> jax.Array:
    """A stretch of one axis, enlarged bilinearly to the whole."""
    size = x.shape[axis]
    at = (size * start + (jnp.arange(size) + 0.5) * extent - 0.5).clip(0, size - 1)
    before, after = (
        x.take(end(at).astype(int), axis, mode="clip") for end in (jnp.floor, jnp.ceil)
    )
    return before + jnp.expand_dims(at % 1, (1 - axis, 2)) * (after - before)


def _grey(x: jax.Array) -> jax.Array:
    return x if x.shape[2] == 1 else (x * _LUMA[None, None]).sum(axis=2, keepdims=True)


def _blended(x: jax.Array, flat: jax.Array, more: jax.Array) -> jax.Array:
    return (x + more * (x - flat)).clip(0, 255)


def _turned(x: jax.Array, turns: jax.Array) -> jax.Array:
    """Turns the hue, and keeps the saturation and value of HSV."""
    red, green, blue = jnp.split(x, 3, axis=2)
    high, low = x.max(axis=2, keepdims=True), x.min(axis=2, keepdims=True)
    span = jnp.maximum(high - low, 1e-6)
    others = jnp.where(high == green, 2 + (blue - red) / span, 4 + (red - green) / span)
    sixths = jnp.where(high == red, (green - blue) / span, others) + 6 * turns
    phase = (sixths + jnp.array([[[5, 3, 1]]])) % 6
    return high - (high - low) * jnp.minimum(phase, 4 - phase).clip(0, 1)
