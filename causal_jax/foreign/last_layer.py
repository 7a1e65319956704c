"""What a format provides, so that a model can be mended and handed back."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from causal_jax.backbones.backbone import Backbone
from causal_jax.backbones.family import Tensors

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


def gap(scores: np.ndarray, logits: np.ndarray) -> float:
    """How far a model's scores are from these logits, after whichever step it ends in.

    >>> gap(np.array([[0.5, 0.5]]), np.array([[3.0, 3.0]]))
    0.0
    """
    if scores.shape != logits.shape:
        return np.inf
    forms = logits, softmax(logits, axis=1), log_softmax(logits, axis=1), expit(logits)
    return float(min(np.abs(form - scores).max() for form in forms) / max(1, np.abs(scores).max()))
