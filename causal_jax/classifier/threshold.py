"""The probability from which a model says yes, chosen for a sensitivity."""

import dataclasses

import numpy as np

from causal_jax._internal.wording import count, some
from causal_jax.data.readers.tasks import positive_of
from causal_jax.errors import CannotExamine, InputError
from causal_jax.evidence.examples import Examples
from causal_jax.results.clinical import Threshold


def positive_for(classes: tuple[str, ...], sensitivity: float) -> int:
    if not 0 < sensitivity < 1:
        raise InputError(f"--sensitivity {sensitivity:g} is not a share; give one such as 0.9")
    if (positive := positive_of(classes)) is None:
        raise InputError(
            f"--sensitivity needs a yes-or-no task; say which of {some(classes, 10)} count as yes, "
            "with --positive a,b"
        )
    return positive


def threshold_for(held_out: Examples, sensitivity: float) -> Threshold:
    """The highest that a new positive patient passes that often, by rank among these."""
    positive = positive_for(held_out.data.classes, sensitivity)
    sick = dataclasses.replace(held_out.data.take(held_out.data.labels == positive), weights=None)
    scores = held_out.probabilities[held_out.data.labels == positive, positive]
    order, votes = np.argsort(scores), sick.votes()
    patients = round(votes.sum())
    if (may_miss := (patients + 1) * (1 - sensitivity) - 1 + 1e-9) < 0:
        raise CannotExamine(
            f"a threshold for a sensitivity of {sensitivity:g} needs "
            f"{int(np.ceil(sensitivity / (1 - sensitivity) - 1e-9))} positive examples that are "
            f"held out, each of another patient, and there {'is' if patients == 1 else 'are'} "
            f"{count(patients, 'such example')}; give more, or ask for less"
        )
    lowest = scores[order[np.searchsorted(np.cumsum(votes[order]), may_miss, "right")]]
    value = float(np.clip(lowest * (1 - 1e-5), 1e-30, 1 - 1e-6))
    return Threshold(held_out.data.classes[positive], value, sensitivity, patients)
