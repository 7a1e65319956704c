"""Training a classifier again, so that a shortcut earns it nothing.

A small model predicts the class from the shortcut alone. Its log-probabilities are added to the
classifier's logits in training, and left out in use. That is the product of experts of "Don't Take
the Easy Way Out" (Clark, Yatskar and Zettlemoyer) and "Unlearn Dataset Bias in Natural Language
Inference by Fitting the Residual" (He, Zha and Wang). Here no labels of the shortcut are needed.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from causal_jax.algorithms.segment_pns.balanced import MARGIN
from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.bases.part_maps import PartMaps
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.suspects.expert import joint_expert
from causal_jax.suspects.protocol import Suspect
from causal_jax.training import logistic
from causal_jax.training.evaluation import stack, validate
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace


def fit_without(
    suspects: Sequence[Suspect], method: Method, workspace: Workspace, maps: PartMaps | None
) -> Fitted:
    """What `method` gives when it is trained so as to ignore the suspects."""
    train = workspace.sources.train
    hidden = [part for suspect in suspects for part in suspect.hides]
    backbone = maps.without(hidden) if maps and hidden and not train.holds_images else None
    # Offsets for what the classifier can no longer see would only waste its examples.
    remaining = [suspect for suspect in suspects if not (backbone and suspect.vanishes)]
    says = _expert(remaining, train) if remaining else None

    def prepared(data: Dataset) -> Dataset:
        inputs = data.inputs
        if backbone:
            inputs = backbone.from_stored(np.asarray(inputs), data.tokens)
        return dataclasses.replace(data, inputs=inputs, offsets=says(data) if says else None)

    sources = Sources(prepared(train), prepared(workspace.sources.validation))
    again = method.without_shortcuts(train.holds_images) if says else method
    place = workspace.on(sources, without=[suspect.name for suspect in suspects])
    return dataclasses.replace(fit_best([again], place)[0], backbone=backbone)


def may_give_way(fitted: Fitted, method: Method) -> bool:
    """Whether the classifier reads segments that were kept without the user's say."""
    return isinstance(fitted, OnSegments) and fitted.applied and method.as_dict()["keep"] == "auto"


def least_swayed(
    fitted: Fitted, suspects: Sequence[Suspect], method: Method, workspace: Workspace
) -> Fitted:
    """The linear head in place of the kept segments, if shortcuts that stay mislead it less.

    The few directions that are kept favour whatever varies most, which is often the shortcut.
    """
    if not (isinstance(fitted, OnSegments) and suspects and may_give_way(fitted, method)):
        return fitted
    held_out, [plain] = workspace.held_out, fitted.controls["linear"]
    says = _expert(suspects, workspace.sources.train)
    weighed = dataclasses.replace(held_out, offsets=says(held_out))
    ours, theirs = (validate(stack([each.network]), weighed)[0].mean() for each in (fitted, plain))
    return fitted.given_up_for(plain) if theirs > ours + MARGIN else fitted


def _expert(suspects: Sequence[Suspect], train: Dataset) -> Callable[[Dataset], np.ndarray]:
    """The log-probabilities `[n, classes]` of a model that sees only the suspects."""
    says = joint_expert(suspects, train, logistic.balancing_weights(train))
    return lambda data: says(data)[0]
