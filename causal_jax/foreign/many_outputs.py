"""A model with one score for each of many labels, seen as a yes-or-no model of each."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from causal_jax.data.readers.tasks import SIDES
from causal_jax.foreign.last_layer import remembering
from causal_jax.foreign.model import Foreign
from causal_jax.foreign.outputs import columns_of


def of_each_label(model: Foreign, labels: Sequence[str]) -> Callable[[str], Foreign]:
    """The model is asked about an image once. Unnamed outputs are in the order of `labels`."""
    scores_of, are_logits = remembering(model.scores_of), False

    def chances(label: str, images: np.ndarray) -> np.ndarray:
        nonlocal are_logits
        scores = scores_of(images)
        [own] = columns_of([label], model.outputs or labels, scores.shape[1], model.name)
        are_logits |= bool(scores.min() < 0 or scores.max() > 1)
        p = (expit(scores) if are_logits else scores)[:, own]
        return np.column_stack([1 - p, p])

    def model_of(label: str) -> Foreign:
        cutoffs = None
        if model.cutoffs:
            [own] = columns_of([label], model.outputs or labels, len(model.cutoffs), model.name)
            cutoffs = 1 - model.cutoffs[own], model.cutoffs[own]
        function = functools.partial(chances, label)
        return Foreign(model.name, function, model.pixels, SIDES, cutoffs=cutoffs)

    return model_of
