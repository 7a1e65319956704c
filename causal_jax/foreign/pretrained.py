"""A Transformers or timm classifier, by its name on the hub or in a folder."""

import dataclasses
from typing import Any

import numpy as np

from causal_jax.backbones.backbone import FAMILIES
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign, Overrides


def open_pretrained(name: str, overrides: Overrides) -> Foreign:
    checkpoint = Checkpoint.find(name)
    with checkpoint.reading():
        theirs, pixels = checkpoint.json(CONFIG), checkpoint.json(PREPROCESSING)
        size: Any = pixels.get("crop_size") or pixels.get("size") or theirs.get("image_size")
        size = size or theirs.get("pretrained_cfg", {}).get("input_size", [224])[-1]
        size = overrides.size or (next(iter(size.values())) if isinstance(size, dict) else size)
    backbone = load_backbone(checkpoint.folder, size=size)
    mean, std = overrides.normalisation((backbone.config.mean, backbone.config.std))
    pixels = {"mean": tuple(mean.ravel().tolist()), "std": tuple(std.ravel().tolist())}
    backbone.config = dataclasses.replace(backbone.config, **pixels)
    if not (layer := checkpoint.last_layer):
        raise InputError(f"{name} is a backbone with no classifier; to train one, use fit")
    weight, bias = (checkpoint[f"{layer}.{part}"].astype(np.float32) for part in ("weight", "bias"))
    reads = FAMILIES[backbone.config.family].classifier_reads(weight.shape[1])
    labels = [
        label for _, label in sorted(theirs.get("id2label", {}).items(), key=lambda p: int(p[0]))
    ]
    labels = theirs.get("label_names") or [n for n in labels if not n.startswith("LABEL_")]

    def run(images: np.ndarray) -> np.ndarray:
        return extract_features(backbone, images, cache=False)[:, reads] @ weight.T + bias

    return Foreign(name, run, size, labels or None)
