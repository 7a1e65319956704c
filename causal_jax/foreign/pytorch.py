"""A PyTorch module: in memory, as TorchScript, as an exported program, or as a state dict."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from causal_jax._internal.wording import warn
from causal_jax.backbones.family import Tensors
from causal_jax.backbones.hub import backbone_from
from causal_jax.backbones.libraries import pixels_of_module, score_outputs
from causal_jax.backbones.pixels import Pixels
from causal_jax.backbones.resnet import ResNet
from causal_jax.backbones.runtimes import TorchRunner, brief, imported, torch_device
from causal_jax.errors import InputError
from causal_jax.foreign import state_dict
from causal_jax.foreign.last_layer import Body, Function, LastLayer, Saved, Weights
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import stated_names
from causal_jax.foreign.pixels import Overrides
from causal_jax.foreign.torch_layer import (
    as_tensors,
    assign,
    holding,
    last_product,
    tensors_of,
    weights_in,
)

SUFFIXES = (".pt", ".pth", ".pt2", ".ts", ".bin", ".ckpt", ".tar", ".safetensors")

Writer = Callable[[Tensors, Path], tuple[Any, Any]]
"""Saves the model with some other tensors into a folder. Gives what the user gets, and a module."""


def open_module(name: str, module: Any, overrides: Overrides) -> Foreign:
    def write(tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        mended = holding(module, tensors)
        imported("torch").save(mended.state_dict(), folder / "state_dict.pt")
        return mended, mended

    return wrapped(name, module, overrides.applied_to(pixels_of_module(module), name), write)


def open_file(path: Path, overrides: Overrides) -> Foreign:
    """A file says nothing of its preprocessing, so the user must."""
    inside = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    if any(member.endswith("/constants.pkl") for member in inside):
        return _torchscript(path, overrides)
    return (_program if path.suffix == ".pt2" else _state_dict)(path, overrides)


def _torchscript(path: Path, overrides: Overrides) -> Foreign:
    jit = imported("torch").jit

    def write(tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        jit.save(holding(jit.load(path, "cpu"), tensors), folder / path.name)
        return path.name, jit.load(folder / path.name, torch_device()).eval()

    pixels = overrides.applied_to(Pixels(), str(path))
    return wrapped(str(path), jit.load(path, torch_device()).eval(), pixels, write)


def _program(path: Path, overrides: Overrides) -> Foreign:
    warn(f"PyTorch may unpickle {path} to load it; audit only a file that you trust")
    export, passes = imported("torch.export"), imported("torch.export.passes")
    try:
        program = export.load(path)
    except (OSError, RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(f"PyTorch can't open {path} ({brief(error)}); export it again") from error
    given = program.graph_signature.user_inputs[0]
    shape = next(node.meta["val"].shape for node in program.graph.nodes if node.name == given)
    batch, _, height, width = (side if isinstance(side, int) else None for side in shape)

    def module_of(program: Any) -> Any:
        return passes.move_to_device_pass(program, torch_device()).module()

    def write(tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        assign((mended := export.load(path)).state_dict, tensors)
        export.save(mended, folder / path.name)
        return path.name, module_of(export.load(folder / path.name))

    pixels = overrides.applied_to(Pixels((height, width) if height and width else None), str(path))
    return wrapped(str(path), module_of(program), pixels, write, batch)


def _state_dict(path: Path, overrides: Overrides) -> Foreign:
    def loaded(content: Any) -> tuple[Any, dict[str, Any]]:
        return state_dict.module_in(content, path, overrides.architecture)

    def write(tensors: Tensors, folder: Path) -> tuple[Any, Any]:
        assign(loaded(content := state_dict.read(path))[1], tensors)
        state_dict.write(content, folder / path.name)
        return path.name, loaded(state_dict.read(folder / path.name))[0]

    module = loaded(state_dict.read(path))[0]
    return wrapped(str(path), module, overrides.applied_to(Pixels(), str(path)), write)


def asking(name: str, module: Any, pixels: Pixels, batch: int | None = None) -> Function:
    """The module's scores. A lone one straight from a linear layer is the second class's logit."""
    is_logit: list[bool] = []

    def scores(module: Any, x: Any) -> list[Any]:
        [found] = score_outputs(module, x)
        if not is_logit:
            is_logit.append(found.shape[1] == 1 and _is_linear(module, x, found))
        return [imported("torch").hstack([0 * found, found]) if is_logit[0] else found]

    return _on_pixels(TorchRunner(name, module, pixels.shape[:2], scores, batch), pixels)


def _on_pixels(runner: TorchRunner, pixels: Pixels) -> Function:
    return lambda images: np.asarray(runner(pixels.normalised(images))[0])


def _is_linear(module: Any, x: Any, scores: Any) -> bool:
    name, z = last_product(module, lambda: score_outputs(module, x))
    weights, z = weights_in(tensors_of(module), name), z.cpu().float().numpy()
    fits = z.shape[1] == weights.weight.shape[1]
    return fits and np.allclose(weights(z)[:, 1:], scores.cpu().float().numpy(), 1e-2, 1e-3)


def wrapped(
    name: str, module: Any, pixels: Pixels, write: Writer, batch: int | None = None
) -> Foreign:
    """Any module, with the way to `write` it back."""
    timm = getattr(module, "pretrained_cfg", {})

    def last_layer() -> LastLayer:
        last: list[str] = []

        def read(module: Any, x: Any) -> list[Any]:
            weight, z = last_product(module, lambda: score_outputs(module, x))
            last[:] = [weight]
            return [z]

        def save(folder: Path, weights: Weights, others: Tensors) -> Saved:
            given, mended = write({**others, **as_tensors(weights, last[0])}, folder)
            return Saved(given, "PyTorch", asking(name, mended, pixels, batch))

        def body() -> Body:
            backbone = backbone_from(kind, tensors, *pixels.for_a_backbone(name))
            return Body(backbone, slice(None), tensors)

        reader = TorchRunner(name, module, pixels.shape[:2], read, batch)
        tensors, kind = tensors_of(module), {"architecture": timm.get("architecture")}
        trains = kind["architecture"] in ResNet.kinds and reader.channels == 3
        weights = weights_in(tensors, last[0])
        return LastLayer(weights, _on_pixels(reader, pixels), save, body if trains else None)

    stated = getattr(getattr(module, "config", None), "id2label", None) or timm.get("label_names")
    return Foreign(
        name, asking(name, module, pixels, batch), pixels, stated_names(stated), last_layer
    )
