"""Filters on whole stacks of grey images, uint8 `[n, height, width]`."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage


def resize(images: np.ndarray, size: int) -> np.ndarray:
    """Bilinear resizing to `size` × `size`."""
    return _both_ways(
        images, lambda strip: strip.resize((size, strip.height), Image.Resampling.BILINEAR)
    )


def blur(images: np.ndarray, radius: float) -> np.ndarray:
    """Gaussian blur with a standard deviation of `radius` pixels."""
    return _both_ways(images, lambda strip: strip.filter(ImageFilter.GaussianBlur((radius, 0))))


def contrast(images: np.ndarray, factor: float) -> np.ndarray:
    """Scales each pixel's distance from the mean of its image."""
    mean = np.floor(images.mean(axis=(1, 2), keepdims=True) + 0.5).astype(np.float32)
    return (mean + np.float32(factor) * (images - mean)).clip(0, 255).astype(np.uint8)


def rotate(images: np.ndarray, degrees: float) -> np.ndarray:
    """Turns square images anticlockwise about their centre: bilinear, with black outside."""
    turned = ndimage.rotate(images, degrees, (1, 2), False, np.float32, 1, "grid-constant")
    return np.rint(turned).astype(np.uint8)


def add_noise(images: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Adds Gaussian noise, on a scale where white is 1, and clips."""
    noise = rng.standard_normal(images.shape, np.float32) * np.float32(255 * deviation)
    return np.rint(images + noise).clip(0, 255).astype(np.uint8)


def _both_ways(images: np.ndarray, along_rows: Callable[[Image.Image], Image.Image]) -> np.ndarray:
    """Applies a separable operation. Stacked into one tall image, rows stay independent."""
    for _ in range(2):
        count, height, width = images.shape
        strip = along_rows(Image.fromarray(images.reshape(count * height, width)))
        images = np.asarray(strip).reshape(count, height, -1).swapaxes(1, 2)
    return np.ascontiguousarray(images)
