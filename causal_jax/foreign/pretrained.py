"""A Transformers or timm classifier, by its name on the hub or in a folder."""

import contextlib
import functools
import importlib
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from causal_jax.backbones.backbone import FAMILIES
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, WEIGHTS, Checkpoint
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.hub import backbone_from
from causal_jax.errors import InputError
from causal_jax.foreign import pytorch
from causal_jax.foreign.last_layer import Body, LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import names_in
from causal_jax.foreign.pixels import Overrides, Pixels
from causal_jax.foreign.torch_layer import as_tensors, weights_in


def open_pretrained(name: str, overrides: Overrides) -> Foreign:
    checkpoint = Checkpoint.find(name)
    if not checkpoint.last_layer:
        raise InputError(f"{name} is a backbone with no classifier; to train one, use fit")
    with checkpoint.reading():
        theirs, pixels = checkpoint.json(CONFIG), Pixels()
        if "pretrained_cfg" in theirs:
            pixels = Pixels.of_timm(theirs["pretrained_cfg"])
        elif stated := checkpoint.json(PREPROCESSING):
            pixels = Pixels.of_transformers(stated)
        outputs = names_in(theirs)
    if pixels.sides is None and (side := theirs.get("image_size")):
        pixels = pixels._replace(sides=(side, side))
    layer = _last_layer(checkpoint, pixels := pixels.settled(overrides, name))
    outputs = outputs if len(layer.weights.weight) > 1 else None
    return Foreign(name, lambda x: layer.weights(layer.features(x)), pixels, outputs, lambda: layer)


def _last_layer(checkpoint: Checkpoint, pixels: Pixels) -> LastLayer:
    side, normalisation = pixels.for_a_backbone(checkpoint.name)
    with checkpoint.reading():
        weights = weights_in(checkpoint, f"{checkpoint.last_layer}.weight")
        backbone = backbone_from(checkpoint.json(CONFIG), checkpoint, side, normalisation)
    reads = FAMILIES[backbone.config.family].classifier_reads(weights.weight.shape[1])
    return LastLayer(
        weights,
        lambda images: extract_features(backbone, images, cache=False)[:, reads],
        functools.partial(_save, checkpoint, pixels),
        lambda: Body(backbone, reads, checkpoint),
    )


def _save(
    original: Checkpoint, pixels: Pixels, folder: Path, weights: Weights, others: Tensors
) -> Saved:
    """Only what its library reads is copied, as other files could hold the old weights."""
    tensors = dict(original)
    for name, values in {**others, **as_tensors(weights, f"{original.last_layer}.weight")}.items():
        tensors[name] = np.ascontiguousarray(
            values.reshape(tensors[name].shape), tensors[name].dtype
        )
    safetensors.numpy.save_file(tensors, folder / WEIGHTS, {"format": "pt"})
    for name in (CONFIG, PREPROCESSING):
        if (original.folder / name).is_file():
            shutil.copyfile(original.folder / name, folder / name)
    library = "timm" if "pretrained_cfg" in original.json(CONFIG) else "transformers"
    with contextlib.suppress(ImportError):
        return Saved("", library, pytorch.asking(_loaded_by(library, folder), pixels))
    layer = _last_layer(Checkpoint.find(folder), pixels)
    runtime = f"our own loader, as {library} is not installed"
    return Saved("", runtime, lambda x: layer.weights(layer.features(x)))


def _loaded_by(library: str, folder: Path) -> Any:
    theirs = importlib.import_module(library)
    if library == "timm":
        return theirs.create_model(f"local-dir:{folder}", pretrained=True).eval()
    return theirs.AutoModelForImageClassification.from_pretrained(folder).eval()
