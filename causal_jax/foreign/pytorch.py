"""A PyTorch module that is already in memory."""

import importlib
from typing import Any

import numpy as np

from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign, Overrides


def open_module(name: str, module: Any, overrides: Overrides) -> Foreign:
    torch, (mean, std) = importlib.import_module("torch"), overrides.normalisation()
    if module.training:
        raise InputError(f"{name} is in training mode; call its .eval() first")

    def run(images: np.ndarray) -> Any:
        x = torch.from_numpy(((images / 255 - mean) / std).transpose(0, 3, 1, 2))
        with torch.no_grad():
            return module(x.to(next(module.parameters())))

    return Foreign(name, run, overrides.size or 224)
