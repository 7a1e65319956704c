"""A PyTorch module: in memory, as TorchScript, as an exported program, or as a state dict."""

import importlib
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import stated_names
from causal_jax.foreign.pixels import Overrides, Pixels

SUFFIXES = (".pt", ".pth", ".pt2", ".ts", ".bin", ".ckpt")
_HOW_TO_SAVE = (
    "save it with torch.export.save or torch.jit.save, or save model.state_dict() and pass its "
    "--architecture"
)


def open_module(name: str, module: Any, overrides: Overrides) -> Foreign:
    if module.training:
        raise InputError(f"{name} is in training mode; call its .eval() first")
    stated = getattr(module, "pretrained_cfg", None)
    return _wrapped(name, module, Pixels.of_timm(stated) if stated else Pixels(), overrides)


def open_file(path: Path, overrides: Overrides) -> Foreign:
    """A file says nothing of its preprocessing, so the user must."""
    torch, name, pixels, batch = _imported("torch"), str(path), Pixels(), None
    inside = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    if any(member.endswith("/constants.pkl") for member in inside):
        module = torch.jit.load(path, map_location="cpu").eval()
    elif path.suffix == ".pt2":
        warn(f"PyTorch may unpickle {name} to load it; audit only a file that you trust")
        program = torch.export.load(path)
        given = program.graph_signature.user_inputs[0]
        shape = next(node.meta["val"].shape for node in program.graph.nodes if node.name == given)
        batch, _, height, width = (side if isinstance(side, int) else None for side in shape)
        module, pixels = program.module(), Pixels((height, width) if height and width else None)
    else:
        module = _from_weights(path, overrides.architecture)
    return _wrapped(name, module, pixels, overrides, batch)


def _from_weights(path: Path, architecture: str | None) -> Any:
    try:
        weights = _imported("torch").load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise InputError(
            f"{path} holds more than weights, or is damaged, and we don't unpickle it, as that "
            f"could run any code; {_HOW_TO_SAVE}"
        ) from None
    if architecture is None:
        raise InputError(f"{path} holds weights alone; name their --architecture, such as resnet18")
    try:
        weights = weights.get("state_dict", weights)
        weights = {key.removeprefix("module."): value for key, value in weights.items()}
        classes = len([value for value in weights.values() if value.ndim == 2][-1])
        module = _imported("timm").create_model(architecture, num_classes=classes)
        module.load_state_dict(weights)
    except (RuntimeError, AttributeError, IndexError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is no {architecture} of timm's ({cause}); {_HOW_TO_SAVE}"
        ) from None
    return module.eval()


def _wrapped(
    name: str, module: Any, pixels: Pixels, overrides: Overrides, batch: int | None = None
) -> Foreign:
    torch, pixels = _imported("torch"), pixels.settled(overrides, name)
    like = next(module.parameters(), torch.zeros(1))

    def scores(x: np.ndarray) -> Any:
        found = module(torch.from_numpy(x).to(like))
        return getattr(found, "logits", found)

    def run(images: np.ndarray) -> Any:
        x, size = pixels.normalised(images).transpose(0, 3, 1, 2), batch or len(images)
        batches = np.arange(-(-len(x) // size) * size).reshape(-1, size) % len(x)
        with torch.no_grad():
            return torch.cat([scores(x[rows]) for rows in batches])[: len(x)]

    stated = getattr(getattr(module, "config", None), "id2label", None)
    stated = stated or getattr(module, "pretrained_cfg", {}).get("label_names")
    return Foreign(name, run, pixels, stated_names(stated))


def _imported(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise InputError(
            f"this model needs `pip install {package}`; or export it to ONNX"
        ) from None
