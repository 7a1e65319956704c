"""A Transformers or timm classifier, by its name on the hub or in a folder."""

import dataclasses

import numpy as np

from causal_jax.backbones.backbone import FAMILIES
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import names_in
from causal_jax.foreign.pixels import Overrides, Pixels


def open_pretrained(name: str, overrides: Overrides) -> Foreign:
    checkpoint = Checkpoint.find(name)
    if not (layer := checkpoint.last_layer):
        raise InputError(f"{name} is a backbone with no classifier; to train one, use fit")
    with checkpoint.reading():
        theirs, pixels, outputs = (
            checkpoint.json(CONFIG),
            Pixels(),
            names_in(checkpoint.json(CONFIG)),
        )
        if "pretrained_cfg" in theirs:
            pixels = Pixels.of_timm(theirs["pretrained_cfg"])
        elif stated := checkpoint.json(PREPROCESSING):
            pixels = Pixels.of_transformers(stated)
        weight, bias = (checkpoint[f"{layer}.{p}"].astype(np.float32) for p in ("weight", "bias"))
    if pixels.sides is None and (side := theirs.get("image_size")):
        pixels = pixels._replace(sides=(side, side))
    pixels = pixels.settled(overrides, name)
    assert pixels.sides and pixels.normalisation
    if pixels.sides[0] != pixels.sides[1]:
        raise InputError(f"{name} reads images of {pixels.sides}, not square; export it to ONNX")
    backbone = load_backbone(checkpoint.folder, size=pixels.sides[0])
    mean, std = (tuple(np.resize(each, 3).tolist()) for each in pixels.normalisation)
    backbone.config = dataclasses.replace(backbone.config, mean=mean, std=std)
    reads = FAMILIES[backbone.config.family].classifier_reads(weight.shape[1])

    def run(images: np.ndarray) -> np.ndarray:
        logits = extract_features(backbone, images, cache=False)[:, reads] @ weight.T + bias
        return np.hstack([0 * logits, logits]) if len(bias) == 1 else logits

    return Foreign(name, run, pixels, outputs if len(bias) > 1 else None)
