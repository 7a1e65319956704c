"""Opening any backbone: in JAX if one of our families follows it, and else in its own runtime."""

import os
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax.backbones import opening
from causal_jax.backbones.backbone import FAMILIES, Backbone, BackboneConfig
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.family import Config, Tensors, Unsupported
from causal_jax.backbones.pixels import IMAGENET, stated_normalisation
from causal_jax.errors import InputError
from causal_jax.models.weights import build_with

DEFAULT_BACKBONE = "facebook/dinov2-small"
IN_JAX = "a Transformers ResNet, ViT, DINOv2 or SigLIP, or one of timm's plain ResNets"
BROAD = 1000
"""A classifier of fewer classes than ImageNet's marks a network that was fine-tuned."""


def load_backbone(
    name: Any = DEFAULT_BACKBONE, *, size: int | None = None, mean: Any = None, std: Any = None
) -> Backbone:
    """Loads a pretrained network, to give features.

    Args:
        name: a timm or Transformers name or folder, an ONNX file, a PyTorch or Flax module, or a
            function from uint8 images `[n, size, size, 3]` to features.
        size: the side of the input images. The default is 224 in JAX, and elsewhere the network's.
        mean, std: a module's normalisation, for pixels from 0 to 1, if it states none.
    """
    if isinstance(name, Backbone) and size in (None, name.config.size):
        return name
    if not isinstance(name, str | os.PathLike):
        return opening.from_python(name, size, mean, std)
    if mean is not None or std is not None:
        raise InputError(f"mean and std are for a module; state those of {name} in {PREPROCESSING}")
    if _is_onnx(name):
        return opening.from_onnx(storage.as_path(name), size)
    checkpoint = Checkpoint.find(name)
    try:
        with checkpoint.reading():
            theirs = checkpoint.json(CONFIG)
            return backbone_from(theirs, checkpoint, size or 224, _normalisation(checkpoint))
    except Unsupported as reason:
        checkpoint.needs_its_library(reason)
        return opening.from_checkpoint(checkpoint, size)


def backbone_from(
    theirs: Config, tensors: Tensors, size: int, normalisation: tuple[Any, Any]
) -> Backbone:
    """From a checkpoint's configuration and tensors."""
    kind = _kind(theirs)
    name = next((name for name, family in FAMILIES.items() if kind in family.kinds), None)
    if name is None:
        raise Unsupported(f"a {kind} does not run in JAX")
    layout = FAMILIES[name].read_layout(theirs)
    if size < (least := layout.get("patch", 8)):
        raise InputError(f"an image size of {size} is too small here; use at least {least}")
    named = {f"net.{k}": value for k, value in FAMILIES[name].read_weights(tensors, layout, size)}
    for key, value in named.items():
        if not np.isfinite(value).all():
            raise ValueError(f"{key} has NaN or infinite values")
    config = BackboneConfig(name, size, *normalisation, tuple(layout.items()))
    return build_with(config.build, named)


def is_fine_tuned(name: Any) -> bool:
    """Whether it was last trained on a narrow task, which blurs all else in its patches."""
    if not isinstance(name, str | os.PathLike) or _is_onnx(name):
        return False
    checkpoint = Checkpoint.find(name)
    if checkpoint.library == "timm":
        return 0 < checkpoint.json(CONFIG).get("num_classes", 0) < BROAD
    return bool(layer := checkpoint.last_layer) and len(checkpoint[f"{layer}.weight"]) < BROAD


def _is_onnx(name: str | os.PathLike) -> bool:
    return os.fspath(name).lower().endswith(".onnx")


def _kind(theirs: Config) -> str:
    return str(theirs.get("model_type") or theirs.get("architecture"))


def _normalisation(checkpoint: Checkpoint) -> Any:
    """The mean and deviation that the checkpoint states, or else the usual ones for its kind."""
    stated = checkpoint.json(PREPROCESSING) or checkpoint.json(CONFIG).get("pretrained_cfg", {})
    if _kind(checkpoint.json(CONFIG)).startswith(("vit", "siglip")):
        return stated_normalisation(stated) or ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
    return stated_normalisation(stated) or IMAGENET
