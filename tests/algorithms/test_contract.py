"""What every registered method promises. A new method is tested by being registered."""

import dataclasses
import functools

import pytest
import synthetic

from causal_jax.algorithms.registry import METHODS
from causal_jax.training.trials import fit_trials
from causal_jax.training.workspace import Workspace

# Two sources, and seven examples from each in a batch.
KINDS = {
    "features": (synthetic.features("ab"), dataclasses.replace(synthetic.ON_FEATURES, steps=300)),
    "images": (synthetic.images("ab"), synthetic.ON_IMAGES),
}
QUICK = {
    "learning_rate": 5e-3,
    "head_steps": 20,
    "head_learning_rate": 0.05,
    "predictor_width": 16,
    "warm_up": 0.5,
}
ALWAYS_ON_IMAGES = ("erm", "erm-views", "sagnet", "arm", "pns", "pns-tuned")
"""The others do the same with images as with features."""
CASES = [
    pytest.param(
        name, kind, marks=[pytest.mark.slow] * (kind == "images" and name not in ALWAYS_ON_IMAGES)
    )
    for kind in KINDS
    for name, method in METHODS.items()
    if method.takes in (kind, "both")
]


def fitted(name, kind, seed=0, **changes):
    data, setup = KINDS[kind]
    method = METHODS[name].with_settings(QUICK | changes, strict=False)
    [[run]] = fit_trials([[method]], [Workspace(synthetic.sources(data, seed), setup, seed)])
    return run


@functools.cache
def erm(kind):
    return fitted("erm", kind)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_it_learns_repeats_itself_never_retraces_and_is_not_erm(name, kind):
    run = fitted(name, kind)
    assert run.validation.mean() > 0.75

    with synthetic.compilations() as compiled:
        again = fitted(name, kind)
    assert synthetic.same_weights(run.last, again.last)
    assert compiled == []

    assert synthetic.same_weights(run.last, erm(kind).last) == (name == "erm")


def test_a_new_seed_or_setting_changes_the_result_and_compiles_nothing():
    with synthetic.compilations() as first:
        run = fitted("coral", "features", cosine=True)
    with synthetic.compilations() as later:
        others = [
            fitted("coral", "features", cosine=True, seed=1),
            fitted("coral", "features", cosine=True, weight=5),
        ]
    assert first
    assert later == []
    assert not any(synthetic.same_weights(run.last, other.last) for other in others)
