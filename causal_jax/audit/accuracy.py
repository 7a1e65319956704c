"""The accuracy of fitted classifiers on one domain."""

from collections.abc import Sequence

import numpy as np

from causal_jax.audit.summary import Accuracy
from causal_jax.data.record import Dataset
from causal_jax.training.evaluation import logits_of_all
from causal_jax.training.fitted import Fitted


def hits(
    runs: Sequence[Fitted], data: Dataset, *, last: bool = False
) -> list[dict[str, np.ndarray]]:
    """Whether each run is right on each example, under `model`, and so for each of its controls.

    A control of several classifiers gives the share that are right.
    """
    members = [member for run in runs for group in run.family.values() for member in group]
    networks = [member.last.network if last else member.network for member in members]
    predicted = (logits.argmax(axis=1) for logits in logits_of_all(networks, data.inputs))
    return [
        {
            name: np.mean([next(predicted) == data.labels for _ in group], axis=0)
            for name, group in run.family.items()
        }
        for run in runs
    ]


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
