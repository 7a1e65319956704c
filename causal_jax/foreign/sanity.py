"""Noticing answers that are too poor, or too good, to be worth auditing."""

import numpy as np

from causal_jax._internal.wording import flag
from causal_jax.errors import CannotExamine
from causal_jax.evidence.examples import Examples
from causal_jax.foreign.model import Foreign

NEAR_CHANCE = 0.15
"""The share of the way from guessing to perfect that a model must get, to be worth auditing."""
FLAWLESS = 0.995


def is_near_chance(examples: Examples) -> bool:
    accuracy = np.average(examples.right, weights=examples.class_weights())
    return bool(accuracy < _enough(len(examples.data.classes)))


def _enough(classes: int) -> float:
    return 1 / classes + NEAR_CHANCE * (1 - 1 / classes)


def refuse_chance(examples: Examples, model: Foreign | None) -> None:
    """Stops at a model that does little better than guessing, and says the likely cause."""
    from scipy.optimize import linear_sum_assignment

    data = examples.data
    classes, present = len(data.classes), np.unique(data.labels)
    if len(present) < 2:
        raise CannotExamine("the examples to audit are all of one class; give two or more")
    said = np.eye(classes)[examples.answers]
    shares = np.stack([said[data.labels == label].mean(axis=0) for label in present])
    enough = _enough(classes)
    if (accuracy := shares[np.arange(len(present)), present].mean()) >= enough:
        return
    truth, answer = linear_sum_assignment(shares, maximize=True)
    cause = "check the table against the data"
    if (best := shares[truth, answer].mean()) >= enough:
        cause = f"with its classes in another order it would get {best:.0%}"
        if model and len(present) == classes == len(model.outputs or data.classes):
            meant = dict(zip(model.columns(data.classes, classes), np.argsort(answer), strict=True))
            order = ",".join(data.classes[meant[at]] for at in sorted(meant))
            cause += f", so try {flag('classes', order)}"
    elif model:
        cause = (
            "its preprocessing is probably wrong: check --size, --mean and --std. If it is right, "
            "the model may only cheat; add some of its training images as a training split"
        )
    raise CannotExamine(
        f"the model is right on only {accuracy:.0%} of intact examples, where guessing gives "
        f"{1 / classes:.0%}; {cause}"
    )


def too_good(examples: Examples) -> list[str]:
    """A concern, if the answers look as if they were made on training images."""
    advice = "a model hides its shortcuts there, so audit it on examples that it never saw"
    if np.average(examples.right, weights=examples.class_weights()) >= FLAWLESS:
        return [f"the answers are nearly all right, as on training images; {advice}"]
    return []
