"""Activation maps laid over their images."""

import matplotlib
import numpy as np
from PIL import Image

from causal_jax.audit.shortcuts import excess


def overlay(image: np.ndarray, activation: np.ndarray) -> np.ndarray:
    """A uint8 RGB image: a dimmed grey copy of `image`, glowing where `activation` is high."""
    strength = excess(activation)
    coarse = Image.fromarray((strength / (strength.max() + 1e-30)).astype(np.float32))
    heat = np.asarray(coarse.resize(image.shape[1::-1], Image.Resampling.BICUBIC)).clip(0, 1)
    colours = 255 * matplotlib.colormaps["inferno"](heat)[..., :3]
    return np.round(0.35 * image.mean(axis=2, keepdims=True) + 0.65 * colours).astype(np.uint8)
