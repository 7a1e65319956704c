"""A model of ours, in the form in which `audit` asks any model."""

import os
from typing import Any

from causal_jax._internal import storage
from causal_jax._internal.layout import MODEL
from causal_jax.classifier.model import Classifier, load
from causal_jax.classifier.model_file import is_model
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides, Pixels


def if_ours(model: Any) -> Classifier | None:
    """The classifier that `model` is or names, if it is one of ours."""
    if isinstance(model, str | os.PathLike):
        path = storage.as_path(model)
        return load(path) if is_model(path / MODEL) or is_model(path) else None
    return model if isinstance(model, Classifier) else None


def as_foreign(model: Classifier, given: Any, overrides: Overrides) -> Foreign:
    """`given` is what the user passed, which names it."""
    name = "the model" if given is model else os.fspath(given)
    overrides.refuse_normalisation("a model of ours")
    if len(model.input_shape) == 1:
        raise InputError(f"{name} reads features; write its predictions, and give --predictions")
    classes = overrides.classes or model.classes
    pixels = Pixels((model.input_shape[0], model.input_shape[1]))
    return Foreign(name, lambda x: model.predict(x).probabilities, pixels, classes)
