"""The accuracy of fitted classifiers on one domain."""

from collections.abc import Sequence

import numpy as np

from causal_jax.audit.summary import Accuracy
from causal_jax.data.record import Dataset
from causal_jax.training.evaluation import logits, logits_of_all
from causal_jax.training.fitted import Fitted
from causal_jax.training.logistic import log_softmax


def hits(
    runs: Sequence[Fitted], data: Dataset, *, last: bool = False
) -> list[dict[str, np.ndarray]]:
    """Whether each run is right on each example, under `model`, and so for each of its controls.

    A control of several classifiers gives the share that are right.
    """
    members = [member for run in runs for group in run.family.values() for member in group]
    predicted: dict[Fitted, np.ndarray] = {}
    for backbone in {member.backbone for member in members}:
        same = [member for member in members if member.backbone is backbone]
        networks = [member.last.network if last else member.network for member in same]
        predicted |= dict(zip(same, logits_of_all(networks, same[0].inputs_of(data)), strict=True))
    return [
        {
            name: np.mean([predicted[m].argmax(axis=1) == data.labels for m in group], axis=0)
            for name, group in run.family.items()
        }
        for run in runs
    ]


def probabilities(fitted: Fitted, data: Dataset, temperature: float = 1.0) -> np.ndarray:
    """`[n, classes]`. Each domain is shown apart, as MTL and ARM adapt to what they are given."""
    found = np.empty((len(data), len(data.classes)), np.float32)
    for rows in (data.domains == domain for domain in np.unique(data.domains)):
        found[rows] = logits(fitted.network, fitted.inputs_of(data.take(rows)))
    return np.exp(log_softmax(found / temperature))


def measure(fitted: Fitted, data: Dataset) -> Accuracy:
    """The accuracy on `data`: in all, by class, and of the controls."""
    [right] = hits([fitted], data)
    own = describe(right.pop("model"), data)
    return own.replace(controls={name: float(hit.mean()) for name, hit in right.items()})


def describe(right: np.ndarray, data: Dataset) -> Accuracy:
    """The accuracy in all and by class, from whether each example is `right`."""
    members = (right[data.labels == label] for label in range(len(data.classes)))
    by_class = [float(rows.mean()) if len(rows) else None for rows in members]
    return Accuracy(len(data), float(right.mean()), by_class)
