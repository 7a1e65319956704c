"""Finding the last linear layer of a PyTorch module, and giving it other weights."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from causal_jax.backbones.family import Tensors
from causal_jax.errors import InputError
from causal_jax.foreign.last_layer import Weights

_PRODUCTS = {"addmm": 1, "mm": 0, "linear": 0, "convolution": 0, "_convolution": 0}
"""Where each operator has its input. Its weight comes next."""


def last_product(module: Any, call: Callable[[], Any]) -> tuple[str, Any]:
    """The name of the last weight that `call` multiplies by, and what it multiplies.

    Operators are watched, as TorchScript and exported programs run no hooks.
    """
    from torch.utils._python_dispatch import TorchDispatchMode

    names = {weight.data_ptr(): name for name, weight in module.named_parameters()}
    found: list[Any] = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            at = _PRODUCTS.get(op.overloadpacket.__name__)
            if at is not None and (name := names.get(args[at + 1].data_ptr())):
                found[:] = name, args[at]
            return op(*args, **(kwargs or {}))

    with Watching():
        call()
    if not found:
        raise InputError("the model has no linear layer to train; save it before it is frozen")
    return found[0], found[1].flatten(1)


def tensors_of(module: Any) -> dict[str, np.ndarray]:
    return {name: each.cpu().float().numpy() for name, each in module.state_dict().items()}


def weights_in(tensors: Tensors, name: str) -> Weights:
    """The layer whose weight has that name."""
    weight, bias = tensors[name].astype(np.float32), tensors.get(_bias_of(name))
    return Weights(
        weight.reshape(len(weight), -1), None if bias is None else bias.astype(np.float32)
    )


def as_tensors(weights: Weights, name: str) -> dict[str, np.ndarray]:
    return {name: weights.weight} | ({} if weights.bias is None else {_bias_of(name): weights.bias})


def holding(module: Any, tensors: Tensors) -> Any:
    """A copy of the module, with these tensors in place of its own."""
    module = copy.deepcopy(module)
    assign(module.state_dict(), tensors)
    return module


def assign(state: Any, tensors: Tensors) -> None:
    """Overwrites some of a state dict's tensors, which keep their shapes and types."""
    for name, values in tensors.items():
        state[name].data.copy_(state[name].new_tensor(values).reshape(state[name].shape))


def _bias_of(weight: str) -> str:
    return weight.removesuffix("weight") + "bias"
