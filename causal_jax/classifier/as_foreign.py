"""A model of ours, in the form in which `audit` asks any model."""

import os
from typing import Any

import numpy as np

from causal_jax._internal import storage
from causal_jax._internal.layout import MODEL
from causal_jax.backbones.pixels import Pixels
from causal_jax.classifier.loading import is_of_one_label, load
from causal_jax.classifier.many import ManyLabels, members
from causal_jax.classifier.model import Classifier
from causal_jax.classifier.model_file import is_model
from causal_jax.errors import InputError
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.pixels import Overrides


def if_ours(model: Any) -> Classifier | ManyLabels | None:
    """The classifier that `model` is or names, if it is one of ours."""
    if isinstance(model, str | os.PathLike):
        path = storage.as_path(model)
        is_ours = is_model(path / MODEL) or is_model(path) or is_of_one_label(path)
        return load(path) if is_ours else None
    return model if isinstance(model, Classifier | ManyLabels) else None


def as_foreign(model: Classifier | ManyLabels, given: Any, overrides: Overrides) -> Foreign:
    """`given` is what the user passed, which names it."""
    name = "the model" if given is model else os.fspath(given)
    overrides.refuse_normalisation("a model of ours")
    each = members(model)
    if len(shape := each[0].input_shape) == 1:
        raise InputError(f"{name} reads features; write its predictions, and give --predictions")

    def scores(images: np.ndarray) -> np.ndarray:
        return model.predict(images).probabilities

    outputs, cutoffs = each[0].classes, each[0].cutoffs
    if isinstance(model, ManyLabels):
        outputs, cutoffs = tuple(model.labels), tuple(model.thresholds.values())
    outputs = tuple(overrides.classes or outputs)
    return Foreign(name, scores, Pixels((shape[0], shape[1])), outputs, cutoffs=cutoffs)
