"""A PyTorch module: in memory, as TorchScript, as an exported program, or as a state dict."""

import importlib
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.hub import backbone_from
from causal_jax.backbones.resnet import ResNet
from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import Body, Function, LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import stated_names
from causal_jax.foreign.pixels import Overrides, Pixels
from causal_jax.foreign.torch_layer import (
    as_tensors,
    assign,
    holding,
    last_product,
    tensors_of,
    weights_in,
)

SUFFIXES = (".pt", ".pth", ".pt2", ".ts", ".bin", ".ckpt")
_HOW_TO_SAVE = (
    "save it with torch.export.save or torch.jit.save, or save model.state_dict() and pass its "
    "--architecture"
)


Writer = Callable[[Any, Tensors, Path], tuple[Any, Any]]
"""Saves a module with some other tensors into a folder. Gives what the user gets, and a module."""


def open_module(name: str, module: Any, overrides: Overrides) -> Foreign:
    if module.training:
        raise InputError(f"{name} is in training mode; call its .eval() first")

    def write(module: Any, tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        mended = holding(module, tensors)
        _imported("torch").save(mended.state_dict(), folder / "state_dict.pt")
        return mended, mended

    stated = getattr(module, "pretrained_cfg", None)
    return _wrapped(name, module, Pixels.of_timm(stated) if stated else Pixels(), overrides, write)


def open_file(path: Path, overrides: Overrides) -> Foreign:
    """A file says nothing of its preprocessing, so the user must."""
    inside = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    if any(member.endswith("/constants.pkl") for member in inside):
        return _torchscript(path, overrides)
    return (_program if path.suffix == ".pt2" else _state_dict)(path, overrides)


def _torchscript(path: Path, overrides: Overrides) -> Foreign:
    jit = _imported("torch").jit

    def write(module: Any, tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        jit.save(holding(module, tensors), folder / path.name)
        return path.name, jit.load(folder / path.name).eval()

    return _wrapped(str(path), jit.load(path, "cpu").eval(), Pixels(), overrides, write)


def _program(path: Path, overrides: Overrides) -> Foreign:
    warn(f"PyTorch may unpickle {path} to load it; audit only a file that you trust")
    export = _imported("torch").export
    program = export.load(path)
    given = program.graph_signature.user_inputs[0]
    shape = next(node.meta["val"].shape for node in program.graph.nodes if node.name == given)
    batch, _, height, width = (side if isinstance(side, int) else None for side in shape)

    def write(_: Any, tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        assign((mended := export.load(path)).state_dict, tensors)
        export.save(mended, folder / path.name)
        return path.name, export.load(folder / path.name).module()

    pixels = Pixels((height, width) if height and width else None)
    return _wrapped(str(path), program.module(), pixels, overrides, write, batch)


def _state_dict(path: Path, overrides: Overrides) -> Foreign:
    def write(_: Any, tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        assign(_state_in(content := _weights_only(path)), tensors)
        _imported("torch").save(content, folder / path.name)
        return path.name, _from_weights(folder / path.name, overrides.architecture)

    module = _from_weights(path, overrides.architecture)
    return _wrapped(str(path), module, Pixels(), overrides, write)


def _weights_only(path: Path) -> Any:
    try:
        return _imported("torch").load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise InputError(
            f"{path} holds more than weights, or is damaged, and we don't unpickle it, as that "
            f"could run any code; {_HOW_TO_SAVE}"
        ) from None


def _state_in(content: Any) -> dict[str, Any]:
    weights = content.get("state_dict", content)
    return {key.removeprefix("module."): value for key, value in weights.items()}


def _from_weights(path: Path, architecture: str | None) -> Any:
    content = _weights_only(path)
    if architecture is None:
        raise InputError(f"{path} holds weights alone; name their --architecture, such as resnet18")
    try:
        weights = _state_in(content)
        classes = len([value for value in weights.values() if value.ndim == 2][-1])
        module = _imported("timm").create_model(architecture, num_classes=classes)
        module.load_state_dict(weights)
    except (RuntimeError, AttributeError, IndexError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is no {architecture} of timm's ({cause}); {_HOW_TO_SAVE}"
        ) from None
    return module.eval()


def asking(
    module: Any, pixels: Pixels, batch: int | None = None, call: Callable[[Any], Any] | None = None
) -> Function:
    """The module's scores, or what `call` gives for its input. It may need one size of `batch`."""
    torch = _imported("torch")
    like = next(module.parameters(), torch.zeros(1))

    def scores(x: Any) -> Any:
        found = module(x)
        found = getattr(found, "logits", found).reshape(len(x), -1)
        is_logit = found.shape[1] == 1 and _is_linear(module, x, found)
        return torch.hstack([0 * found, found]) if is_logit else found

    def run(images: np.ndarray) -> np.ndarray:
        x, size = pixels.normalised(images).transpose(0, 3, 1, 2), batch or len(images)
        batches = np.arange(-(-len(x) // size) * size).reshape(-1, size) % len(x)
        with torch.no_grad():
            found = [(call or scores)(torch.from_numpy(x[rows]).to(like)) for rows in batches]
        return torch.cat(found)[: len(x)].cpu().float().numpy()

    return run


def _is_linear(module: Any, x: Any, scores: Any) -> bool:
    """Whether the scores come straight from a linear layer."""
    name, z = last_product(module, lambda: module(x))
    weights, z = weights_in(tensors_of(module), name), z.cpu().float().numpy()
    fits = z.shape[1] == weights.weight.shape[1]
    return fits and np.allclose(weights(z)[:, 1:], scores.cpu().float().numpy(), 1e-2, 1e-3)


def _wrapped(
    name: str,
    module: Any,
    pixels: Pixels,
    overrides: Overrides,
    write: Writer,
    batch: int | None = None,
) -> Foreign:
    pixels, timm = pixels.settled(overrides, name), getattr(module, "pretrained_cfg", {})

    def last_layer() -> LastLayer:
        last: list[str] = []

        def read(x: Any) -> Any:
            weight, z = last_product(module, lambda: module(x))
            last[:] = [weight]
            return z

        def save(folder: Path, weights: Weights, others: Tensors) -> Saved:
            given, mended = write(module, {**others, **as_tensors(weights, last[0])}, folder)
            return Saved(given, "PyTorch", asking(mended, pixels, batch))

        def body() -> Body:
            backbone = backbone_from(kind, tensors, *pixels.for_a_backbone(name))
            return Body(backbone, slice(None), tensors)

        (features := asking(module, pixels, batch, read))(np.zeros((1, *pixels.shape), np.uint8))
        tensors, kind = tensors_of(module), {"architecture": timm.get("architecture")}
        trains = kind["architecture"] in ResNet.kinds
        return LastLayer(weights_in(tensors, last[0]), features, save, body if trains else None)

    stated = getattr(getattr(module, "config", None), "id2label", None) or timm.get("label_names")
    return Foreign(name, asking(module, pixels, batch), pixels, stated_names(stated), last_layer)


def _imported(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise InputError(
            f"this model needs `pip install {package}`; or export it to ONNX"
        ) from None
