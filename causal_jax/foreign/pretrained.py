"""A Transformers or timm classifier, by its name on the hub or in a folder."""

import dataclasses
import functools
import importlib.util
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from causal_jax.backbones import libraries
from causal_jax.backbones.backbone import FAMILIES
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, WEIGHTS, Checkpoint
from causal_jax.backbones.family import Tensors, Unsupported
from causal_jax.backbones.hub import backbone_from
from causal_jax.backbones.pixels import Pixels
from causal_jax.foreign import pytorch, state_dict
from causal_jax.foreign.last_layer import Body, LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import names_in
from causal_jax.foreign.pixels import Overrides
from causal_jax.foreign.torch_layer import as_tensors, holding, weights_in


def open_pretrained(name: str, overrides: Overrides) -> Foreign:
    """In JAX if one of our families follows it, as only those can be fine-tuned."""
    checkpoint = Checkpoint.find(name)
    with checkpoint.reading():
        outputs = names_in(checkpoint.json(CONFIG))
    outputs = outputs if outputs and outputs[1:] else None
    try:
        pixels = overrides.applied_to(Pixels.stated_in(checkpoint), name)
        layer = _last_layer(checkpoint, pixels)
    except Unsupported as reason:
        checkpoint.needs_its_library(reason)
        return dataclasses.replace(_in_its_library(checkpoint, overrides), outputs=outputs)
    return Foreign(name, lambda x: layer.weights(layer.features(x)), pixels, outputs, lambda: layer)


def _in_its_library(checkpoint: Checkpoint, overrides: Overrides) -> Foreign:
    module = libraries.module_of(checkpoint, overrides.size, classifier=True)
    pixels = overrides.applied_to(libraries.pixels_of(checkpoint), checkpoint.name)

    def write(tensors: Tensors, folder: Path) -> tuple[str, Any]:
        mended = holding(libraries.module_of(checkpoint, classifier=True), tensors)
        if checkpoint.library == "timm":
            state_dict.write(mended.state_dict(), folder / WEIGHTS)
        else:
            mended.save_pretrained(folder)
        return "", libraries.module_of(
            _completed(folder, checkpoint), overrides.size, classifier=True
        )

    return pytorch.wrapped(checkpoint.name, module, pixels, write)


def _last_layer(checkpoint: Checkpoint, pixels: Pixels) -> LastLayer:
    side, normalisation = pixels.for_a_backbone(checkpoint.name)
    with checkpoint.reading():
        backbone = backbone_from(checkpoint.json(CONFIG), checkpoint, side, normalisation)
        if not checkpoint.last_layer:
            raise checkpoint.no_classifier()
        weights = weights_in(checkpoint, f"{checkpoint.last_layer}.weight")
    reads = FAMILIES[backbone.config.family].classifier_reads(weights.weight.shape[1])
    body, save = Body(backbone, reads, checkpoint), functools.partial(_save, checkpoint, pixels)
    return LastLayer(weights, body.features(), save, lambda: body)


def _save(
    original: Checkpoint, pixels: Pixels, folder: Path, weights: Weights, others: Tensors
) -> Saved:
    tensors = dict(original)
    for name, values in {**others, **as_tensors(weights, f"{original.last_layer}.weight")}.items():
        tensors[name] = np.ascontiguousarray(
            values.reshape(tensors[name].shape), tensors[name].dtype
        )
    safetensors.numpy.save_file(tensors, folder / WEIGHTS, {"format": "pt"})
    saved, library = _completed(folder, original), original.library
    if importlib.util.find_spec(library) and importlib.util.find_spec("torch"):
        module = libraries.module_of(saved, classifier=True)
        return Saved("", library, pytorch.asking(original.name, module, pixels))
    layer = _last_layer(saved, pixels)
    runtime = f"our own loader, as {library} is not installed"
    return Saved("", runtime, lambda x: layer.weights(layer.features(x)))


def _completed(folder: Path, original: Checkpoint) -> Checkpoint:
    """Only what its library reads is copied, as other files could hold the old weights."""
    for name in (CONFIG, PREPROCESSING):
        if (original.folder / name).is_file():
            shutil.copyfile(original.folder / name, folder / name)
    return Checkpoint.find(folder)
