"""What a format provides, so that a model can be mended and handed back."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.resnet_onnx import fastest_form

Function = Callable[[np.ndarray], Any]
"""Of uint8 images that already have the model's size."""


class Weights(NamedTuple):
    """Of a linear layer: `weight` `[outputs, features]`, and `bias` `[outputs]` if it has one."""

    weight: np.ndarray
    bias: np.ndarray | None

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The logits. A lone output is the second class's, against 0 for the first."""
        logits = features @ self.weight.T + (0 if self.bias is None else self.bias)
        return np.hstack([0 * logits, logits]) if len(self.weight) == 1 else logits


class Body(NamedTuple):
    """The rest of the network in JAX. The last layer `reads` some of its features."""

    backbone: Backbone
    reads: slice
    tensors: Tensors

    def features(self) -> Function:
        """What the last layer is given."""
        backbone = fastest_form(self.backbone, "float32")
        return lambda images: extract_features(backbone, images, cache=False)[:, self.reads]


class Saved(NamedTuple):
    """A mended `model`, as a module or the name of its file, and how its own `runtime` asks it."""

    model: Any
    runtime: str
    function: Function


class LastLayer(NamedTuple):
    """A model's last linear layer.

    Attributes:
        features: what the layer is given.
        save: writes the model into an empty folder, with other weights in this layer and any other
            tensors that changed, and loads it again.
        body: gives the rest of the network, if we can train it.
    """

    weights: Weights
    features: Function
    save: Callable[[Path, Weights, Tensors], Saved]
    body: Callable[[], Body] | None = None


def last_step(scores: np.ndarray, logits: np.ndarray) -> tuple[float, Callable[[Any], Any]]:
    """The step after these logits that comes nearest to a model's scores, and how far off it is.

    >>> last_step(np.array([[0.5, 0.5]]), np.array([[3.0, 3.0]]))[0]
    0.0
    """
    if scores.shape != logits.shape:
        return np.inf, np.asarray
    steps: list[Any] = [np.asarray, partial(softmax, axis=1), partial(log_softmax, axis=1), expit]
    gaps = [np.abs(step(logits) - scores).max() / max(1, np.abs(scores).max()) for step in steps]
    return float(min(gaps)), steps[np.argmin(gaps)]


def remembering(function: Function) -> Function:
    """The same function, which is given each image only once."""
    known: dict[bytes, np.ndarray] = {}

    def recalled(images: np.ndarray) -> np.ndarray:
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
        if new := {key: at for at, key in enumerate(keys) if key not in known}:
            known.update(zip(new, np.asarray(function(images[[*new.values()]])), strict=True))
        return np.array([known[key] for key in keys])

    return recalled
