"""Whether one thumbnail is another that was cropped, shifted, turned a little or recoloured.

The second is warped onto the first by the method of "An Iterative Image Registration Technique"
(Lucas and Kanade), from coarse to fine. Any two faces or lesions can be made to agree in their
outlines that way. Only a copy then agrees in its fine detail too.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from causal_jax.data.likeness import DETAIL as SIDE

COPY_FROM = 0.8
"""The `agreement` from which a pair is a copy. Different photographs seldom pass 0.7."""

BLANK = 0.15
"""What a wholly blank image loses of its agreement, as a few strokes match others by chance."""

STAGES = ((4.0, 4), (2.0, 2), (1.0, 2))
"""From coarse to fine: the blur in pixels, and the spacing of the pixels that are compared."""

ZOOMS, STEPS = (0.8, 1.0, 1.25), 6
"""The sizes that the search starts from, mirrored and not, and its steps in each stage."""

LEAST_OVERLAP = 0.27
"""Of the frame. A disc that is two thirds of it is compared at best."""

BATCH = 64


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For thumbnails `[pairs, SIDE, SIDE]`, the correlation of their aligned detail."""
    rows = np.resize(np.arange(len(first)), (-(-len(first) // BATCH), BATCH))
    found = [_agreement(first[batch], second[batch]) for batch in rows]
    return np.concatenate([np.empty(0), *found])[: len(first)]


@jax.jit
@jax.vmap
def _agreement(first: jax.Array, second: jax.Array) -> jax.Array:
    first, second = _standard(first), _standard(second)
    starts = [np.diag([zoom, zoom * side, 0])[:2] for zoom in ZOOMS for side in (1, -1)]
    with jax.default_matmul_precision("highest"):
        warps = jnp.array(starts, jnp.float32)
        for blur, spacing in STAGES:
            pair = _blurred(first, blur), _blurred(second, blur)
            warps, fits = jax.vmap(_refined, (None, None, 0, None))(*pair, warps, spacing)
            warps = warps[jax.lax.top_k(fits, max(len(warps) // 3, 1))[1]]
        moved, inside = _sampled(second, warps[0], _grid(1))
        pair = first, moved.reshape(SIDE, SIDE)
        own, other = ((_blurred(x, 0.6) - _blurred(x, 1.2)).ravel() for x in pair)
        blank = inside @ (jnp.abs(own) < 0.05 * jnp.abs(own).mean()) / inside.sum().clip(1)
        return _correlation(_softened(own), _softened(other), inside) - BLANK * blank


def _refined(
    first: jax.Array, second: jax.Array, warp: jax.Array, spacing: int
) -> tuple[jax.Array, jax.Array]:
    """A better affine `warp` `[2, 3]` from the first's places to the second's, and how it fits."""
    grid, chosen = _grid(spacing), (slice(spacing // 2, None, spacing),) * 2
    wanted, slopes = first[chosen].ravel(), [x[chosen].ravel() for x in jnp.gradient(first)]
    moves = [SIDE / 2 * slope * along for slope in slopes for along in grid]
    design = jnp.stack([*moves, wanted, jnp.ones(len(wanted))])

    def step(_: int, warp: jax.Array) -> jax.Array:
        found, inside = _sampled(second, warp, grid)
        weighed = design * inside[None]
        change = jnp.linalg.solve(weighed @ design.T + 0.1 * jnp.eye(8), weighed @ found)
        nudge = change[:6].reshape(2, 3) / change[6].clip(0.3)  # The seventh is the contrast.
        return warp @ (jnp.eye(3) - jnp.pad(nudge, ((0, 1), (0, 0))))

    warp = jax.lax.fori_loop(0, STEPS, step, warp)
    found, inside = _sampled(second, warp, grid)
    return warp, _correlation(wanted, found, inside)


def _grid(spacing: int) -> np.ndarray:
    """`[3, places]`: each place's row and column, from −1 to 1, and a one."""
    line = (np.arange(spacing // 2, SIDE, spacing, dtype=np.float32) + 0.5) * 2 / SIDE - 1
    return np.stack(
        [line.repeat(len(line)), np.tile(line, len(line)), np.ones(len(line) ** 2, "f4")]
    )


def _sampled(image: jax.Array, warp: jax.Array, grid: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Its values at the warped places, and which of those count. Corners may have been filled."""
    places = warp @ grid
    values = map_coordinates(image, list((places + 1) * SIDE / 2 - 0.5), 1, "nearest")
    return values, 1.0 * ((jnp.square(places).sum(0) < 0.85) & (np.square(grid[:2]).sum(0) < 0.85))


def _correlation(first: jax.Array, second: jax.Array, inside: jax.Array) -> jax.Array:
    a, b = (inside * (x - inside @ x / inside.sum().clip(1)) for x in (first, second))
    found = a @ b * jax.lax.rsqrt((a @ a) * (b @ b) + 1e-12)
    return jnp.where(inside.mean() >= LEAST_OVERLAP, found, -1)


def _softened(detail: jax.Array) -> jax.Array:
    """A few strong edges, such as a frame or an outline, must not outweigh all else."""
    return jnp.tanh(detail / (0.3 * jnp.abs(detail).mean() + 1e-3))


def _blurred(image: jax.Array, blur: float) -> jax.Array:
    kernel = np.exp(-np.square(np.subtract.outer(*[np.arange(SIDE)] * 2) / blur) / 2)
    kernel = (kernel / kernel.sum(axis=1, keepdims=True)).astype(np.float32)
    return kernel @ image @ kernel.T


def _standard(image: jax.Array) -> jax.Array:
    """Shifting leaves black margins, which get the usual tone so as not to mislead."""
    is_black = image < 4
    lines = is_black.all(axis=0)[None] | is_black.all(axis=1)[:, None]
    inside = _blurred(1.0 * lines, 1.0) < 0.1
    image = jnp.where(inside, image, (inside * image.astype(float)).sum() / inside.sum().clip(1))
    return (image - image.mean()) / (image.std() + 1)
