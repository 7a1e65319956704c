"""Making a backbone of a network in another runtime, and opening it again from a saved model."""

import json
import marshal
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from PIL import Image

from causal_jax._internal import storage
from causal_jax._internal.wording import recording, warn
from causal_jax.backbones import libraries
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.external import External, FlaxRunner, FunctionRunner, are_close
from causal_jax.backbones.pixels import AS_BYTES, IMAGENET, Pixels
from causal_jax.backbones.runtimes import OnnxRunner, Runner, TorchRunner, imported
from causal_jax.errors import InputError
from causal_jax.models.weights import weights_digest

GRAPH = "model.onnx"
Stored = Mapping[str, np.ndarray]


def from_checkpoint(checkpoint: Checkpoint, size: int | None) -> Backbone:
    """In timm or Transformers."""
    name, pixels = checkpoint.name, libraries.pixels_of(checkpoint)
    module, pixels = libraries.module_of(checkpoint, size, classifier=False), _sized(pixels, size)
    runner = TorchRunner(name, module, pixels.shape[:2], libraries.feature_outputs)
    return _backbone(name, checkpoint.library, runner, pixels, _bytes_of(checkpoint.files()))


def from_onnx(path: Path, size: int | None) -> Backbone:
    """Outputs that are named for a classifier's scores are used only if there are no others."""
    try:
        graph = imported("onnx").load(path).SerializeToString()
    except InputError:
        raise
    except Exception as error:  # Protocol Buffers has errors of its own.
        raise InputError(f"can't read {path} ({error}); give an ONNX file of under 2 GB") from error
    runner = OnnxRunner(str(path), graph)
    runner.wanted = [n for n in runner.wanted if n not in runner.named_for_scores] or runner.wanted
    pixels = _sized(Pixels.of_onnx(runner, Checkpoint(str(path), path.parent)), size)
    stored = _bytes_of([path.parent / name for name in (CONFIG, PREPROCESSING)])
    stored[GRAPH] = np.frombuffer(graph, np.uint8)
    return _backbone(str(path), "onnxruntime", runner, pixels, stored)


def from_python(network: Any, size: int | None, mean: Any, std: Any) -> Backbone:
    """It is recognised by its weights or its code, and by its features of a few images."""
    if not callable(network) or isinstance(network, type | Backbone):
        raise InputError(
            f"this {type(network).__name__} can't be the backbone; give a timm or Transformers "
            "name or folder, an ONNX file, a module or a function, and any size when it is loaded"
        )
    name, runner = getattr(network, "__name__", type(network).__name__), Runner()
    pixels = _sized(libraries.pixels_of_module(network).with_normalisation(mean, std), size)
    if hasattr(network, "state_dict"):
        runner = TorchRunner(name, network, pixels.shape[:2], libraries.feature_outputs)
        digest = weights_digest([w.cpu().float().numpy() for w in network.state_dict().values()])
    elif isinstance(network, nnx.Module):
        runner, digest = FlaxRunner(network), weights_digest(nnx.state(network, nnx.Param))
    else:
        runner, pixels = FunctionRunner(network), pixels._replace(normalisation=AS_BYTES)
        digest = marshal.dumps(getattr(network, "__code__", None), 0).hex()
    backbone = _backbone(name, "python", runner, pixels, {})
    backbone.net.stored = {  # type: ignore[attr-defined]
        "digest": np.frombuffer(storage.fingerprint(digest).encode(), np.uint8),
        "features": np.asarray(backbone(_trial_images(backbone.config.size))),
    }
    return backbone


def reopened(config: BackboneConfig, stored: Stored, network: Any = None) -> Backbone:
    """From what a saved model keeps. A backbone that was given in Python must be given again."""
    layout = dict(config.layout)
    if layout["runtime"] != "python":
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
            recording(quiet=True),
        ):
            for name, content in stored.items():
                content.tofile(Path(scratch, Path(name).name))
            if GRAPH in stored:
                found = from_onnx(Path(scratch, GRAPH), config.size)
            else:
                checkpoint = Checkpoint("the saved model's backbone", Path(scratch))
                found = from_checkpoint(checkpoint, config.size)
        return Backbone(config, found.net)
    if network is None:
        raise InputError(
            f"this model's backbone, {layout['name']}, was given in Python and is not in its file; "
            "open it with causal_jax.load(path, backbone=...), and export it from there"
        )
    if not isinstance(network, Backbone):
        network = from_python(network, config.size, config.mean, config.std)
    if not are_close(stored["features"], network(_trial_images(config.size))):
        raise InputError(
            f"this backbone gives other features than the {layout['name']} that the model was "
            "fitted on; give that one, with the same weights"
        )
    return network


def _backbone(name: str, runtime: str, runner: Runner, pixels: Pixels, stored: Stored) -> Backbone:
    if pixels.normalisation is None:
        pixels = pixels._replace(normalisation=IMAGENET)
        fix = "load_backbone(module, mean=, std=)" if runtime == "python" else PREPROCESSING
        warn(f"{name} states no normalisation, so it gets ImageNet's; give another in {fix}")
    side, (mean, std) = pixels.for_a_backbone(name)
    layout = {"runtime": runtime} | ({"name": name} if runtime == "python" else {})
    config = BackboneConfig("external", side, mean, std, tuple(layout.items()))
    trial = config.normalised(_trial_images(side))
    return Backbone(config, External(name, runner, stored, trial, pixels.blue_first))


def _sized(pixels: Pixels, size: int | None) -> Pixels:
    return pixels._replace(sides=(size, size) if size else pixels.sides or (224, 224))


def _trial_images(side: int) -> Any:
    """Four images, from smooth colours to noise."""
    rng = np.random.default_rng(0)
    coarse = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in (2, 5, 16, side))
    return np.array([image.resize((side, side), Image.Resampling.BICUBIC) for image in coarse])


def _bytes_of(files: list[Path]) -> dict[str, np.ndarray]:
    """A configuration loses `_name_or_path`, as a saved model names none of the user's folders."""
    found = {file.name: file.read_bytes() for file in files if file.is_file()}
    if CONFIG in found:
        theirs = json.loads(found[CONFIG], object_hook=lambda own: own | _unnamed(own))
        found[CONFIG] = json.dumps(theirs).encode()
    return {name: np.frombuffer(content, np.uint8) for name, content in found.items()}


def _unnamed(config: dict[str, Any]) -> dict[str, str]:
    return dict.fromkeys({"_name_or_path"} & config.keys(), "")
