"""One linear layer from elsewhere, in an `.npz` or `.safetensors` file."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from causal_jax._internal import storage
from causal_jax.errors import InputError
from causal_jax.head import Head


def read_head(path: Path) -> Head:
    """A linear head from an `.npz` or `.safetensors` file."""
    if path.suffix.lower() == ".safetensors":
        try:
            stored = safetensors.numpy.load(path.read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"can't read the head {path} ({error}); save it again") from error
    else:
        with storage.opened_arrays(path) as held:
            stored = dict(held)
    arrays = {name.rpartition(".")[2]: array for name, array in stored.items()}
    kernel = arrays["weight"].T if "weight" in arrays else arrays.get("kernel")
    kernel = kernel[:, None] if kernel is not None and kernel.ndim == 1 else kernel
    if kernel is None or kernel.ndim != 2 or len(arrays) < len(stored):
        raise InputError(
            f"{path} holds {', '.join(stored) or 'nothing'}; give one linear layer, as `kernel` "
            "[features, classes] or `weight` [classes, features], and `bias`"
        )
    bias = np.atleast_1d(arrays.get("bias", np.zeros(kernel.shape[1])))
    if bias.shape != kernel.shape[1:]:
        raise InputError(
            f"{path} has {kernel.shape[1]} outputs, and a bias of shape {bias.shape}; `kernel` "
            "must be [features, classes], and `weight` [classes, features]"
        )
    if kernel.shape[1] == 1:  # One logit is that of class 1, against 0 for class 0.
        kernel, bias = np.pad(kernel, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
    return Head(kernel.astype(np.float32), bias.astype(np.float32))


def outputs_of(classes: tuple[str, ...], count: int) -> np.ndarray:
    """The head's output for each class: the label if it is a number, else its sorted place."""
    if all(name.isdecimal() for name in classes):
        return np.array([int(name) for name in classes])
    if len(classes) != count:
        raise InputError(
            f"the head has {count} outputs, and the labels name {len(classes)} classes; give each "
            "label as the number of its output"
        )
    return np.argsort(np.argsort(classes))
