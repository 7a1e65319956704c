"""Which examples a trained model may be scored on, whoever trained it."""

import numpy as np

from causal_jax._internal.layout import SEEN
from causal_jax.classifier.model import Classifier
from causal_jax.data import gate
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.seen import Admitted, admit


def unseen_by(model: Classifier | None, data: Dataset, wanted: np.ndarray) -> Admitted:
    """The rows in the mask `wanted` that pass the gate. None stands for a model from elsewhere.

    Where there is no record of what the model saw, the data's own splits have to say.
    """
    if model and model.seen and model.seen.knows(data):
        return admit(data, wanted, model.seen.reasons(data))
    taught, doubts = data.listed(Subset.TRAIN), []
    if model and model.summary.get("data") == data.fingerprint():
        targets = model.summary["unseen"] if model.summary.get("unseen_by") == "targets" else ()
        listed = data.listed(Subset.TEST) | data.listed(Subset.VALIDATION)
        taught = ~listed & ~np.isin(data.column("domain"), list(targets))
    elif model:
        cause = f"the {SEEN} of its fit is not beside it"
        cause = "it was fitted on another kind of input" if model.seen else cause
        doubts.append(
            f"the check for examples that the model was trained on could not be made, as {cause}; "
            "if it saw any of these examples or patients, the figures are too high"
        )
    taught |= ~wanted & data.listed(Subset.VALIDATION) & (model is not None)
    found = admit(data, wanted, gate.reasons(data.copies, data.groups, taught))
    return found._replace(concerns=doubts + found.concerns)
