"""Opening each kind of model that `audit` takes."""

import dataclasses
import importlib
import json
import os
import runpy
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.layout import MODEL
from causal_jax.backbones.backbone import FAMILIES
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.classifier.foreign import Foreign, Stated
from causal_jax.classifier.model import Classifier, load
from causal_jax.classifier.model_file import is_model
from causal_jax.errors import InputError


def open_model(model: Any, stated: Stated) -> Foreign:
    """A function, a PyTorch module, a `Classifier`, or the name of any kind of model."""
    if isinstance(model, str | os.PathLike):
        found = _named(os.fspath(model), stated)
    elif isinstance(model, Classifier):
        found = _ours("the model", model, stated)
    elif callable(model):
        found = _callable(getattr(model, "__name__", type(model).__name__), model, stated)
    else:
        raise InputError(f"a {type(model).__name__} is not a model; give a function or a file")
    return dataclasses.replace(found, outputs=stated.classes or found.outputs)


def _named(name: str, stated: Stated) -> Foreign:
    file, _, attribute = name.rpartition(":")
    if file.endswith(".py"):
        try:
            function = runpy.run_path(str(storage.as_path(file)))[attribute]
        except (OSError, KeyError, ImportError) as error:
            raise InputError(f"can't load {name} ({error!r}); give file.py:function") from error
        return _callable(name, function, stated)
    path = storage.as_path(name)
    if path.suffix.lower() == ".onnx":
        return _onnx(path, stated)
    if is_model(path / MODEL) or is_model(path):
        return _ours(name, load(path), stated)
    if path.is_file():
        raise InputError(
            f"can't tell what model {name} holds; export it to ONNX, or load it in a function "
            "of your own and give file.py:function"
        )
    return _pretrained(name, stated)


def _callable(name: str, function: Any, stated: Stated) -> Foreign:
    if not hasattr(function, "state_dict"):
        stated.refuse_normalisation("a function")
        return Foreign(name, function, stated.size or 224)
    torch, (mean, std) = importlib.import_module("torch"), stated.normalisation()
    if function.training:
        raise InputError(f"{name} is in training mode; call its .eval() first")

    def run(images: np.ndarray) -> Any:
        x = torch.from_numpy(((images / 255 - mean) / std).transpose(0, 3, 1, 2))
        with torch.no_grad():
            return function(x.to(next(function.parameters())))

    return Foreign(name, run, stated.size or 224)


def _ours(name: str, model: Classifier, stated: Stated) -> Foreign:
    stated.refuse_normalisation("a model of ours")
    shape = model.input_shape
    if len(shape) == 1:
        raise InputError(f"{name} reads features; write its predictions, and give --predictions")
    return Foreign(
        name, lambda images: model.predict(images).probabilities, shape[0], model.classes, model
    )


def _onnx(path: Path, stated: Stated) -> Foreign:
    session = onnx_session(path)
    given = session.get_inputs()[0]
    shape = [side if isinstance(side, int) else None for side in given.shape]
    if len(shape) != 4 or len(session.get_inputs()) > 1:
        raise InputError(f"{path} must take one batch of images; wrap it in a file.py:function")
    channels_first, raw = shape[1] in (1, 3), given.type == "tensor(uint8)"
    if raw:
        stated.refuse_normalisation("a model with uint8 input")
    mean, std = (0, 1 / 255) if raw else stated.normalisation()
    dtype = {"tensor(uint8)": "u1", "tensor(float16)": "f2", "tensor(double)": "f8"}.get(
        given.type, "f4"
    )

    def run(images: np.ndarray) -> np.ndarray:
        x = images if raw else (images / 255 - mean) / std
        x = x.mean(axis=3, keepdims=True) if shape[1 if channels_first else 3] == 1 else x
        x = (x.transpose(0, 3, 1, 2) if channels_first else x).astype(dtype)
        batch = shape[0] or len(x)
        batches = np.arange(-(-len(x) // batch) * batch).reshape(-1, batch) % len(x)
        return np.concatenate([session.run(None, {given.name: x[b]})[0] for b in batches])[: len(x)]

    classes = session.get_modelmeta().custom_metadata_map.get("classes", "")
    outputs = json.loads(classes) if classes.startswith("[") else None
    return Foreign(str(path), run, shape[2] or stated.size or 224, outputs)


def onnx_session(model: Path | bytes) -> Any:
    """An ONNX Runtime session on the CPU."""
    try:
        import onnxruntime
    except ImportError:
        raise InputError("ONNX needs `pip install '.[onnx]'` in the checkout") from None
    try:
        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        name = model if isinstance(model, Path) else "the model"
        raise InputError(f"ONNX Runtime can't open {name} ({error}); export it again") from error


def _pretrained(name: str, stated: Stated) -> Foreign:
    checkpoint = Checkpoint.find(name)
    with checkpoint.reading():
        theirs, pixels = checkpoint.json(CONFIG), checkpoint.json(PREPROCESSING)
        size: Any = pixels.get("crop_size") or pixels.get("size") or theirs.get("image_size")
        size = size or theirs.get("pretrained_cfg", {}).get("input_size", [224])[-1]
        size = stated.size or (next(iter(size.values())) if isinstance(size, dict) else size)
    backbone = load_backbone(checkpoint.folder, size=size)
    mean, std = stated.normalisation((backbone.config.mean, backbone.config.std))
    pixels = {"mean": tuple(mean.ravel().tolist()), "std": tuple(std.ravel().tolist())}
    backbone.config = dataclasses.replace(backbone.config, **pixels)
    layer = next(
        (n for n in ("classifier", "classifier.1", "fc") if f"{n}.weight" in checkpoint), 0
    )
    if not layer:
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
