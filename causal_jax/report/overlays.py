"""Activation maps and outlines, laid over their images."""

import numpy as np
from PIL import Image

from causal_jax.data.images import to_pillow

_DIMMED = [int(0.7 * level) for level in range(256)] * 3
_GLOW = np.array([[0, 0, 0], [90, 15, 110], [190, 55, 85], [250, 140, 10], [255, 255, 165]])
"""From dark to bright, in even steps."""


def excess(maps: np.ndarray) -> np.ndarray:
    """How far each place of `[..., rows, columns]` stands above the median of its map."""
    return np.maximum(maps - np.median(maps, axis=(-2, -1), keepdims=True), 0)


def overlay(image: np.ndarray, activation: np.ndarray) -> np.ndarray:
    """A uint8 RGB image: a dimmed grey copy of `image`, glowing where `activation` is high."""
    strength = excess(activation)
    coarse = Image.fromarray((strength / (strength.max() + 1e-30)).astype(np.float32))
    heat = np.asarray(coarse.resize(image.shape[1::-1], Image.Resampling.BICUBIC)).clip(0, 1)
    colours = np.dstack([np.interp(heat, np.linspace(0, 1, len(_GLOW)), own) for own in _GLOW.T])
    return np.round(0.35 * image.mean(axis=2, keepdims=True) + 0.65 * colours).astype(np.uint8)


def outlined(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A uint8 RGB image: `image` with the patches in `mask` outlined, and the rest dimmed."""
    smooth = Image.fromarray(mask.astype(np.float32))
    inside = np.asarray(smooth.resize(image.shape[1::-1], Image.Resampling.BICUBIC)) > 0.5
    around = np.pad(inside, 1, "edge")
    beside = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    rim = (np.stack(beside) != inside).any(axis=0)
    picture = to_pillow(image).convert("RGB")
    shown = Image.composite(picture, picture.point(_DIMMED), Image.fromarray(inside))
    shown.paste((255, 214, 0), Image.fromarray(rim))
    return np.asarray(shown)
