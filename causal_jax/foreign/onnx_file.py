"""A model in an ONNX file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign, Overrides


def open_onnx(path: Path, overrides: Overrides) -> Foreign:
    session = onnx_session(path)
    given = session.get_inputs()[0]
    shape = [side if isinstance(side, int) else None for side in given.shape]
    if len(shape) != 4 or len(session.get_inputs()) > 1:
        raise InputError(f"{path} must take one batch of images; wrap it in a file.py:function")
    channels_first, raw = shape[1] in (1, 3), given.type == "tensor(uint8)"
    if raw:
        overrides.refuse_normalisation("a model with uint8 input")
    mean, std = (0, 1 / 255) if raw else overrides.normalisation()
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
    return Foreign(str(path), run, shape[2] or overrides.size or 224, outputs)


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
