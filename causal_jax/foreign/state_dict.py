"""A network's weights in a checkpoint of training, under any key or prefix."""

import argparse
import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PosixPath
from typing import Any

import numpy as np

from causal_jax._internal.wording import some, warn
from causal_jax.backbones.runtimes import brief, imported
from causal_jax.errors import InputError

_HOW_TO_SAVE = (
    "save it with torch.export.save or torch.jit.save, or save model.state_dict() and pass its "
    "--architecture"
)
_HARMLESS = [argparse.Namespace, PosixPath, np.dtype, np.float64().__reduce__()[0]]
"""What training code keeps beside the weights, such as its flags and its best score."""
_HARMLESS += [type(np.dtype(kind)) for kind in ("f4", "f8", "i8")]
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")
"""What `DataParallel` and `torch.compile` put into names."""


def read(path: Path) -> Any:
    """The file's content. Nothing in it is run."""
    torch = imported("torch")
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file may raise anything.
        held = (
            re.search(r"GLOBAL (\S+)", str(error))
            if isinstance(error, pickle.PickleError)
            else None
        )
        raise InputError(
            f"{path} holds more than weights{f' ({held[1]})' if held else ', or is damaged'}, and "
            f"we don't unpickle it, as that could run any code; {_HOW_TO_SAVE}"
        ) from None


def write(content: Any, path: Path) -> None:
    if path.suffix.lower() == ".safetensors":
        imported("safetensors.torch").save_file(content, path)
    else:
        imported("torch").save(content, path)


def module_in(content: Any, path: Path, architecture: str | None) -> tuple[Any, dict[str, Any]]:
    """timm's network with those weights, and the content's own tensors by the network's names."""
    if architecture is None:
        raise InputError(f"{path} holds weights alone; name their --architecture, such as resnet18")
    timm = imported("timm")
    try:
        blank = timm.create_model(architecture, num_classes=2).state_dict()
        first, *_, last = blank
        stem = next(name for name, weight in blank.items() if weight.ndim == 4)
        found = {where: own for where, own in _states(content, first, "") if last in own}
        if not found:
            raise RuntimeError(f"nothing in it has both {first} and {last}")
        where, weights = next(iter(found.items()))
        shape = {"num_classes": len(weights[last]), "in_chans": weights[stem].shape[1]}
        (module := timm.create_model(architecture, **shape)).load_state_dict(weights)
    except (RuntimeError, KeyError) as error:
        raise InputError(
            f"{path} is no {architecture} of timm's ({brief(error)}); {_HOW_TO_SAVE}"
        ) from None
    if len(found) > 1:
        warn(f"{path} holds several networks ({some(found)}); {where} is the one that is used")
    return module.eval(), weights


def _states(content: Any, first: str, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each set of tensors whose names, after some prefix, include `first`, and where it lies."""
    if not isinstance(content, Mapping):
        return
    tensors = {_WRAPPERS.sub("", str(k)): v for k, v in content.items() if hasattr(v, "data_ptr")}
    for prefix in (n.removesuffix(first) for n in tensors if f".{n}".endswith(f".{first}")):
        own = {n.removeprefix(prefix): v for n, v in tensors.items() if n.startswith(prefix)}
        yield f"{key}{prefix}".rstrip(".") or "the first", own
    for name, inner in content.items():
        yield from _states(inner, first, f"{key}{name}.")
