"""Training a classifier again, so that a shortcut earns it nothing.

A small model predicts the class from the shortcut alone. Its log-probabilities are added to the
classifier's logits in training, and left out in use. That is the product of experts of "Don't Take
the Easy Way Out" (Clark, Yatskar and Zettlemoyer) and "Unlearn Dataset Bias in Natural Language
Inference by Fitting the Residual" (He, Zha and Wang). Here no labels of the shortcut are needed.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from causal_jax.audit.suspects import Cut, Suspect
from causal_jax.data.record import Dataset
from causal_jax.data.splits import Sources
from causal_jax.training import logistic
from causal_jax.training.fitted import Fitted
from causal_jax.training.method import Method
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace


def fit_without(
    suspects: Sequence[Suspect], method: Method, workspace: Workspace, cut: Cut | None
) -> Fitted:
    """What `method` gives when it is trained so as to ignore the suspects."""
    train = workspace.sources.train
    measures = [suspect.learn(train) if suspect.learn else suspect.measure for suspect in suspects]
    own = [measure(train) for measure in measures]
    scales = [np.sqrt(values.var(axis=0).sum()) + 1e-12 for values in own]

    def together(each: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([values / scale for values, scale in zip(each, scales, strict=True)])

    firmest = max(suspects, key=lambda suspect: suspect.decay)
    says = firmest.judge(together(own), train, logistic.balancing_weights(train))
    hidden = [part for suspect in suspects for part in suspect.hides]
    backbone = cut.without(hidden) if cut and hidden and not train.holds_images else None

    def prepared(data: Dataset) -> Dataset:
        [offsets] = says(together([measure(data) for measure in measures]))
        inputs = (
            backbone.from_stored(np.asarray(data.inputs), data.tokens) if backbone else data.inputs
        )
        return dataclasses.replace(data, inputs=inputs, offsets=offsets.astype(np.float32))

    sources = Sources(prepared(train), prepared(workspace.sources.validation))
    fitted, _ = fit_best([method], workspace.on(sources))
    return dataclasses.replace(fitted, backbone=backbone)
