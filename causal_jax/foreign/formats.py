"""Recognising the format of a model, and handing it to the file that reads it."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from flax import nnx

from causal_jax._internal import storage
from causal_jax.errors import InputError
from causal_jax.foreign import pytorch
from causal_jax.foreign.flax_module import open_flax
from causal_jax.foreign.function import from_file, open_function
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.onnx_file import open_onnx
from causal_jax.foreign.pixels import Overrides
from causal_jax.foreign.pretrained import open_pretrained


def open_model(model: Any, overrides: Overrides) -> Foreign:
    """A function, a PyTorch or Flax module, or the name of any kind of model."""
    if isinstance(model, str | os.PathLike):
        found = _named(os.fspath(model), overrides)
    elif callable(model):
        found = _callable(getattr(model, "__name__", type(model).__name__), model, overrides)
    else:
        raise InputError(f"a {type(model).__name__} is not a model; give a function or a file")
    return dataclasses.replace(found, outputs=overrides.classes or found.outputs)


def _named(name: str, overrides: Overrides) -> Foreign:
    if name.rpartition(":")[0].endswith(".py"):
        return _callable(name, from_file(name), overrides)
    path = _file_in(storage.as_path(name))
    if path.suffix.lower() == ".onnx":
        return open_onnx(path, overrides)
    if path.is_file() and path.suffix.lower() in pytorch.SUFFIXES:
        return pytorch.open_file(path, overrides)
    if path.is_file():
        raise InputError(
            f"can't tell what model {name} holds; export it to ONNX, or load it in a function "
            "of your own and give file.py:function"
        )
    return open_pretrained(name, overrides)


def _file_in(path: Path) -> Path:
    """A folder such as `repair` writes stands for the one model's file in it."""
    if not path.is_dir() or any(
        any(path.glob(each)) for each in ("adapter_*", "*model*.safetensors")
    ):
        return path
    files = [file for file in path.iterdir() if file.suffix.lower() in (".onnx", *pytorch.SUFFIXES)]
    files = [file for file in files if not re.match("pytorch_model|training_args", file.name)]
    return files[0] if len(files) == 1 else path


def _callable(name: str, model: Any, overrides: Overrides) -> Foreign:
    if hasattr(model, "state_dict"):
        return pytorch.open_module(name, model, overrides)
    return (open_flax if isinstance(model, nnx.Module) else open_function)(name, model, overrides)
