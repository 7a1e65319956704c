"""A Flax NNX module. It is given normalised floats, with the channels last."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from causal_jax.backbones.external import FlaxRunner
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.pixels import Pixels
from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import Function, LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides
from causal_jax.models.weights import named_weights


def open_flax(name: str, module: Any, overrides: Overrides) -> Foreign:
    pixels = overrides.applied_to(Pixels(), name)
    module = nnx.clone(module)
    module.eval()  # Or its batch norm would learn from the images.
    last_layer = functools.partial(_last_layer, name, module, pixels)
    return Foreign(name, _asking(module, pixels), pixels, None, last_layer)


def _asking(module: Any, pixels: Pixels) -> Function:
    runner = FlaxRunner(module)
    return lambda images: runner(pixels.normalised(images))[0]


def _last_layer(name: str, module: Any, pixels: Pixels) -> LastLayer:
    watched, seen = nnx.clone(module), list[Any]()

    def product(path: Any, x: jax.Array, *more: Any, **options: Any) -> jax.Array:
        seen[:] = path, x
        return jax.lax.dot_general(x, *more, **options)

    def features(images: np.ndarray) -> np.ndarray:
        watched(pixels.normalised(images))
        if not seen or isinstance(seen[1], jax.core.Tracer):
            raise InputError(f"{name} must end in an nnx.Linear, and be given without jit")
        return np.asarray(seen[1], np.float32).reshape(len(images), -1)

    for path, layer in _linear_layers(watched).items():
        layer.dot_general = functools.partial(product, path)
    features(np.zeros((1, *pixels.shape), np.uint8))
    last = _linear_layers(module)[place := seen[0]]

    def save(folder: Path, weights: Weights, _: Tensors) -> Saved:
        layer = _linear_layers(mended := nnx.clone(module))[place]
        layer.kernel = nnx.Param(jnp.asarray(weights.weight.T, last.kernel.dtype))
        if weights.bias is not None:
            layer.bias = nnx.Param(jnp.asarray(weights.bias, last.bias.dtype))
        state = named_weights(nnx.state(mended, (nnx.Param, nnx.BatchStat)))
        safetensors.numpy.save_file(state, folder / "weights.safetensors")
        return Saved(mended, "Flax", _asking(mended, pixels))

    bias = None if last.bias is None else np.asarray(last.bias[...], np.float32)
    return LastLayer(Weights(np.asarray(last.kernel[...], np.float32).T, bias), features, save)


def _linear_layers(module: Any) -> dict[Any, Any]:
    return {path: node for path, node in nnx.iter_graph(module) if isinstance(node, nnx.Linear)}
