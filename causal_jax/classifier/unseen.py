"""Which examples a trained model may be scored on, whoever trained it."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from causal_jax._internal.layout import SEEN
from causal_jax.classifier.model import Classifier
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Admitted, Seen, admit

_UNCHECKED = (
    "the check for examples that the model was trained on could not be made, as {}; if it saw any "
    "of these examples or patients, the figures are too high"
)


def unseen_by(model: Classifier | None, data: Dataset, wanted: np.ndarray) -> Admitted:
    """The rows in the mask `wanted` that pass the gate. None stands for a model from elsewhere.

    Where there is no record of what the model saw, the data's own splits have to say.
    """
    if model and model.seen and model.seen.knows(data):
        found = admit(data, wanted, model.seen.reasons(_with_features(model, data, wanted)))
        return found._replace(concerns=[*_doubts(model.seen, data), *found.concerns])
    taught, doubts = data.listed(Subset.TRAIN), []
    if model and model.summary.get("data") == data.fingerprint():
        targets = model.summary["unseen"] if model.summary.get("unseen_by") == "targets" else ()
        listed = data.listed(Subset.TEST) | data.listed(Subset.VALIDATION)
        taught = ~listed & ~np.isin(data.column("domain"), list(targets))
    elif model:
        cause = f"the {SEEN} of its fit is not beside it"
        cause = "it was fitted on another kind of input" if model.seen else cause
        doubts.append(_UNCHECKED.format(cause))
    taught |= ~wanted & data.listed(Subset.VALIDATION) & (model is not None)
    found = admit(data, wanted, gate.reasons(data.copies, data.groups, taught))
    return found._replace(concerns=doubts + found.concerns)


def _with_features(model: Classifier, data: Dataset, wanted: np.ndarray) -> Dataset:
    """Altered copies are found by the backbone's features, which scoring will need anyway."""
    if not (model.backbone and data.holds_images):
        return data
    features = np.zeros((len(data), model.base.width), np.float32)
    features[wanted] = model.features(data.take(wanted))[1].general
    return dataclasses.replace(data, general=features)


def _doubts(seen: Seen, data: Dataset) -> Iterator[str]:
    if not seen.validated.any():  # Every fit holds some examples out.
        yield _UNCHECKED.format(f"the {SEEN} of its fit was not beside it when it was adapted")
    if not seen.knows_patients and data.groups is not None:
        yield (
            "the check for patients that the model was trained on could not be made, as it was "
            "fitted by another user or on another machine; set CAUSAL_JAX_KEY to the key that was "
            "used there. If it saw any of these patients, the figures are too high"
        )
