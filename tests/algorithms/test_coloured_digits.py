"""The colour gives the label 80% and 90% of the time in the sources, and 10% in the target.

As in "Invariant Risk Minimization", an MLP reads the pixels, batches are large, the penalty's
weight is 10,000, and the last weights are tested. Source validation would prefer the colour.
"""

import functools

import pytest

from causal_jax.algorithms.registry import METHODS
from causal_jax.data import datasets
from causal_jax.data.splits import evaluation_set, split_sources
from causal_jax.training.evaluation import logits
from causal_jax.training.loop import train
from causal_jax.training.setup import Setup

SETTINGS = {"weight_decay": 1e-3, "weight": 1e4, "warm_up": 0.2}


@functools.cache
def accuracies(name):
    data = datasets.load("coloured-digits")
    data = data.with_inputs(data.inputs[..., :2].reshape(len(data), -1).astype("f4"))
    method = METHODS[name].with_settings(SETTINGS, strict=False)
    setup = Setup(steps=600, batch_size=1024, evaluate_every=600)
    run = train(method, split_sources(data, ["80", "90"], 0), setup)
    target = evaluation_set(data, "10")
    return run.validation.mean(), (
        logits(run.network, target.inputs).argmax(1) == target.labels
    ).mean()


@pytest.mark.parametrize("name", ["irm", "vrex"])
def test_invariance_beats_erm_by_a_wide_margin_and_not_by_guessing(name):
    sources, target = accuracies(name)
    assert target > accuracies("erm")[1] + 0.25
    assert sources > 0.65
