"""A model in an ONNX file, with what its metadata and the files beside it say."""

import json
import re
import shutil
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal.wording import some
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, Checkpoint
from causal_jax.backbones.family import Tensors
from causal_jax.data.readers.text import read_text
from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_layer import OnnxLayer, maker
from causal_jax.foreign.outputs import names_in, stated_names
from causal_jax.foreign.pixels import Overrides, Pixels

_TYPES = {"tensor(uint8)": "u1", "tensor(float16)": "f2", "tensor(double)": "f8"}
_RANGES = {
    "nominalrange_0_255": ([0.0], [1 / 255]),
    "normalized_0_1": ([0.0], [1.0]),
    "normalized_1_1": ([0.5], [0.5]),
}
_NAMES = ("classes", "labels", "names", "class_names")
_BESIDE = (CONFIG, PREPROCESSING, "labels.txt")


def open_onnx(path: Path, overrides: Overrides) -> Foreign:
    session, beside = onnx_session(path), Checkpoint(str(path), path.parent)
    given, about = session.get_inputs()[0], (stated := session.get_modelmeta()).custom_metadata_map
    shape = [side if isinstance(side, int) and side > 0 else None for side in given.shape]
    if len(shape) != 4 or len(session.get_inputs()) > 1:
        raise InputError(f"{path} must take one batch of images; wrap it in a file.py:function")
    channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    channels, height, width = (shape[3], *shape[1:3]) if channels_last else shape[1:]
    with beside.reading():
        pixels, outputs = _stated_pixels(about, beside), _stated_names(about, beside)
        cutoffs = _stated_cutoffs(about) if stated.producer_name == "causal-jax" else None
    if height and width and pixels.sides != (height, width):
        crops = about.get("author") == "Ultralytics" and height == width
        pixels = pixels._replace(sides=(height, width), resize=height if crops else None)
    if (dtype := _TYPES.get(given.type, "f4")) == "u1":
        overrides.refuse_normalisation("a model with uint8 input")
        pixels = pixels._replace(normalisation=_RANGES["nominalrange_0_255"])
    pixels, output = pixels.settled(overrides, str(path)), _scores(session, path)

    def ask(session: Any, name: str, images: np.ndarray) -> np.ndarray:
        x = pixels.normalised(images).round(0 if dtype == "u1" else 8)
        x = x @ np.array([[0.299], [0.587], [0.114]]) if channels == 1 else x
        x, batch = (x if channels_last else x.transpose(0, 3, 1, 2)), shape[0] or len(x)
        batches = np.arange(-(-len(x) // batch) * batch).reshape(-1, batch) % len(x)
        found = [session.run([name], {given.name: x[b].astype(dtype)})[0] for b in batches]
        return np.concatenate(found)[: len(x)].reshape(len(x), -1)

    def run(session: Any, images: np.ndarray) -> np.ndarray:
        found = ask(session, output, images)
        return _as_two(found, last_step()) if found.shape[1] == 1 else found

    def last_layer() -> LastLayer:
        layer = OnnxLayer(path, output)

        def save(folder: Path, weights: Weights, _: Tensors) -> Saved:
            layer.save(folder / path.name, weights)
            for file in filter(Path.is_file, (path.parent / name for name in _BESIDE)):
                shutil.copyfile(file, folder / file.name)
            return Saved(path.name, "ONNX Runtime", partial(run, onnx_session(folder / path.name)))

        return LastLayer(
            layer.weights, partial(ask, onnx_session(layer.tapped()), layer.reads), save
        )

    last_step = cache(partial(_last_step, path, output))
    return Foreign(str(path), partial(run, session), pixels, outputs, last_layer, cutoffs)


def _stated_pixels(about: Mapping[str, str], beside: Checkpoint) -> Pixels:
    if about.get("author") == "Ultralytics":
        return Pixels(normalisation=_RANGES["normalized_0_1"], rounds=True)
    if stated := beside.json(PREPROCESSING):
        return Pixels.of_transformers(stated)
    if stated := beside.json(CONFIG).get("pretrained_cfg", {}):
        return Pixels.of_timm(stated)
    order, levels = (
        about.get(f"Image.{key}", "").lower() for key in ("BitmapPixelFormat", "NominalPixelRange")
    )
    if order not in ("", "rgb8", "bgr8", "gray8") or (levels and levels not in _RANGES):
        raise InputError(
            f"{beside.name} reads {order} pixels in {levels}; wrap it in a file.py:function"
        )
    return Pixels(normalisation=_RANGES.get(levels), blue_first=order == "bgr8")


def _stated_names(about: Mapping[str, str], beside: Checkpoint) -> list[str] | None:
    listed = beside.folder / "labels.txt"
    inside = next(filter(None, (stated_names(about.get(key)) for key in _NAMES)), None)
    return (
        inside or names_in(beside.json(CONFIG)) or (lines_of(listed) if listed.is_file() else None)
    )


def _stated_cutoffs(about: Mapping[str, str]) -> list[float] | None:
    """As `export` writes them."""
    if "labels" in about:
        return list(json.loads(about["thresholds"]).values())
    return json.loads(about.get("cutoffs", "null"))


def lines_of(file: Path) -> list[str]:
    """The names in a text file, one to a line."""
    return list(filter(None, map(str.strip, read_text(file, None).splitlines())))


def _scores(session: Any, path: Path) -> str:
    """The name of the output that holds them."""
    names = [output.name for output in session.get_outputs()]
    likely = [name for name in names if re.search("logit|prob|score|softmax", name.lower())]
    if names[1:] and not likely:
        raise InputError(
            f"{path} has the outputs {some(names)}, and none is named for its scores; call that "
            "one `logits`, or wrap the model in a file.py:function"
        )
    return (likely or names)[0]


def _last_step(path: Path, output: str) -> str:
    """The operator that gives an output its values."""
    import onnx

    return maker(onnx.load(path, load_external_data=False).graph, output).op_type


def _as_two(score: np.ndarray, last_step: str) -> np.ndarray:
    """One score is the second class's. It is left as it is if the graph doesn't show its kind."""
    first = {"Sigmoid": 1 - score} | dict.fromkeys(("Gemm", "MatMul", "Add", "Conv"), 0 * score)
    return np.hstack([first[last_step], score]) if last_step in first else score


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
