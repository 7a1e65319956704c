"""Handing a Transformers or timm checkpoint to the family that can load it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax.backbones.backbone import FAMILIES, Backbone, BackboneConfig
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.family import OWN_FEATURES, Config, Tensors
from causal_jax.errors import InputError
from causal_jax.models.weights import build_with

DEFAULT_BACKBONE = "facebook/dinov2-small"
BROAD = 1000
"""A classifier of fewer classes than ImageNet's marks a network that was fine-tuned."""

Channels = tuple[float, ...]


def load_backbone(name: str | Path = DEFAULT_BACKBONE, *, size: int = 224) -> Backbone:
    """Loads a ResNet, ViT, DINOv2 or SigLIP from the Hugging Face hub or from a folder.

    Args:
        name: a hub name, or a folder with `config.json` and `model.safetensors` or its shards.
        size: the side of the input images. A transformer's position embeddings are resized to fit.
    """
    checkpoint = Checkpoint.find(name)
    with checkpoint.reading():
        return backbone_from(checkpoint.json(CONFIG), checkpoint, size, _normalisation(checkpoint))


def backbone_from(
    theirs: Config, tensors: Tensors, size: int, normalisation: tuple[Channels, Channels]
) -> Backbone:
    """From a checkpoint's configuration and tensors."""
    kind = _kind(theirs)
    name = next((name for name, family in FAMILIES.items() if kind in family.kinds), None)
    if name is None:
        known = ", ".join(kind for family in FAMILIES.values() for kind in family.kinds)
        raise InputError(f"this checkpoint is a {kind!r}, and we load {known}; {OWN_FEATURES}")
    layout = FAMILIES[name].read_layout(theirs)
    if size < (least := layout.get("patch", 8)):
        raise InputError(f"an image size of {size} is too small here; use at least {least}")
    named = {f"net.{k}": value for k, value in FAMILIES[name].read_weights(tensors, layout, size)}
    for key, value in named.items():
        if not np.isfinite(value).all():
            raise ValueError(f"{key} has NaN or infinite values")
    config = BackboneConfig(name, size, *normalisation, tuple(layout.items()))
    return build_with(config.build, named)


def is_fine_tuned(name: str | Path) -> bool:
    """Whether it was last trained on a narrow task, which blurs all else in its patches."""
    checkpoint = Checkpoint.find(name)
    return bool(layer := checkpoint.last_layer) and len(checkpoint[f"{layer}.weight"]) < BROAD


def _kind(theirs: Config) -> str:
    return str(theirs.get("model_type") or theirs.get("architecture"))


def _normalisation(checkpoint: Checkpoint) -> tuple[Channels, Channels]:
    """The mean and deviation that the checkpoint states, or else the usual ones for its kind."""
    stated = checkpoint.json(PREPROCESSING) or checkpoint.json(CONFIG).get("pretrained_cfg", {})
    if _kind(checkpoint.json(CONFIG)).startswith(("vit", "siglip")):
        return stated_normalisation(stated) or ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    return stated_normalisation(stated) or ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def stated_normalisation(stated: Mapping[str, Any]) -> tuple[Channels, Channels] | None:
    """For pixels from 0 to 1, whatever range Transformers or timm states them for."""
    stated = {key.removeprefix("image_"): value for key, value in stated.items()}
    if not stated.get("do_normalize", True):
        stated |= {"mean": 0.0, "std": 1.0}
    if stated.get("mean") is None or stated.get("std") is None:
        return None
    white = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", True) else 1)
    mean, std = (np.broadcast_to(stated[key], 3) / round(white, 6) for key in ("mean", "std"))
    return tuple(mean.tolist()), tuple(std.tolist())
