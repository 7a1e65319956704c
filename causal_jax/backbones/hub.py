"""Finding a Transformers or timm checkpoint, and handing it to the family that can load it."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax import nnx

from causal_jax.backbones.backbone import FAMILIES, Backbone, BackboneConfig
from causal_jax.backbones.family import OWN_FEATURES, Config
from causal_jax.errors import DownloadError, InputError
from causal_jax.models.weights import build_with

DEFAULT_BACKBONE = "facebook/dinov2-small"
_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]

Channels = tuple[float, ...]


def load_backbone(name: str | Path = DEFAULT_BACKBONE, *, size: int = 224) -> Backbone:
    """Loads a ResNet, ViT or DINOv2 from the Hugging Face hub or from a folder.

    Args:
        name: a hub name, or a folder with `config.json` and `model.safetensors`.
        size: the side of the input images. A ViT's position embeddings are resized to fit.
    """
    folder = _locate(name)
    try:
        theirs = json.loads((folder / "config.json").read_text())
        config = _read_config(theirs, folder, size)
        tensors = safetensors.numpy.load_file(folder / "model.safetensors")
        weights = FAMILIES[config.family].read_weights(tensors, dict(config.layout), size)
        named = {f"net.{key}": value for key, value in weights}
        for key, value in named.items():
            if not np.isfinite(value).all():
                raise ValueError(f"{key} has NaN or infinite values")
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"the checkpoint {name} is damaged or incomplete ({reason}); download it again"
        ) from error
    return build_with(lambda: Backbone(config, rngs=nnx.Rngs(0)), named)


def _locate(name: str | Path) -> Path:
    folder = Path(name).expanduser()
    if not (name and folder.is_dir()):
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
            raise InputError(
                f"the backbone {str(name)!r} is neither a folder nor a hub name such as "
                f"{DEFAULT_BACKBONE!r}"
            )
        folder = _download(name)
    for required in ("config.json", "model.safetensors"):
        if not (folder / required).is_file():
            raise InputError(f"the backbone {name} has no {required}; choose one that has")
    return folder


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    # A whole copy that is already here is used as it is, so that a result can be repeated offline.
    with contextlib.suppress(OSError, ValueError):
        config = Path(hf_hub_download(name, "config.json", local_files_only=True))
        timm = "pretrained_cfg" in json.loads(config.read_text())  # It holds the preprocessing too.
        needed = ["model.safetensors"] if timm else _FILES
        if all((config.parent / file).is_file() for file in needed):
            return config.parent
    try:
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        raise DownloadError(
            f"could not download the backbone {name!r} ({type(error).__name__}); check the name "
            "and the network, or pass a folder with config.json and model.safetensors"
        ) from error


def _read_config(theirs: Config, folder: Path, size: int) -> BackboneConfig:
    kind = theirs.get("model_type") or theirs.get("architecture")
    name = next((name for name, family in FAMILIES.items() if kind in family.kinds), None)
    if name is None:
        known = ", ".join(kind for family in FAMILIES.values() for kind in family.kinds)
        raise InputError(f"this checkpoint is a {kind!r}, and we load {known}; {OWN_FEATURES}")
    layout = FAMILIES[name].read_layout(theirs)
    if size < (least := layout.get("patch", 8)):
        raise InputError(f"an image size of {size} is too small here; use at least {least}")
    return BackboneConfig(name, size, *_normalisation(theirs, folder), tuple(layout.items()))


def _normalisation(theirs: Config, folder: Path) -> tuple[Channels, Channels]:
    """The mean and deviation that the checkpoint states, or else the usual ones for its kind."""
    pixels = theirs.get("pretrained_cfg", {})
    if (path := folder / "preprocessor_config.json").is_file():
        pixels = {k.removeprefix("image_"): v for k, v in json.loads(path.read_text()).items()}
    if not pixels.get("do_normalize", True):
        return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    if theirs.get("model_type") == "vit":
        mean = std = (0.5, 0.5, 0.5)
    return tuple(pixels.get("mean", mean)), tuple(pixels.get("std", std))
