"""Faults of other implementations. IRM on an odd batch is in test_penalties, resuming in
tests/training and tests/system, and unexplained holes in a table in tests/report."""

import dataclasses

import jax
import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

from causal_jax.algorithms import Task
from causal_jax.algorithms.registry import METHODS
from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import InputError
from causal_jax.training.evaluation import encode, logits
from causal_jax.training.loop import train

SOURCES = synthetic.sources(synthetic.features("ab", shift=3))


def trained(name, **settings):
    return train(METHODS[name].with_settings(settings), SOURCES, synthetic.ON_FEATURES)


def untrained(name):
    return (
        METHODS[name].init(jax.random.key(0), Task.of(SOURCES.train, synthetic.ON_FEATURES)).model
    )


def test_sand_mask_refuses_the_threshold_that_zeroes_every_gradient():
    with pytest.raises(InputError, match="less than 1"):
        METHODS["sand-mask"].with_settings({"threshold": 1})
    assert max(METHODS["sand-mask"].sample(0, t, {}).threshold for t in range(200)) < 1


def test_mldg_learns_from_two_sources():
    assert trained("mldg", learning_rate=0.01).validation.min() > 0.9


def test_mtl_keeps_a_separate_running_mean_for_each_domain():
    run = trained("mtl", learning_rate=0.0, momentum=0.99)
    z = encode(run.network.encoder, SOURCES.train.inputs)
    means = np.stack([z[SOURCES.train.domains == domain].mean(axis=0) for domain in (0, 1)])
    np.testing.assert_allclose(run.last.means[...], means, atol=0.02)
    assert np.abs(means[0] - means[1]).max() > 0.2


def test_the_context_network_of_arm_is_trained():
    before, after = (m.network.encoder.context for m in (untrained("arm"), trained("arm").last))
    assert not synthetic.same_weights(before.first, after.first)


@pytest.mark.parametrize("name", ["mtl", "arm"])
def test_context_methods_are_validated_on_one_domain_at_a_time(name):
    run, held = trained(name, learning_rate=0.01), SOURCES.validation
    own = logits(run.last.network, held.only(["a"]).inputs)
    assert not np.allclose(own, logits(run.last.network, held.inputs)[held.domains == 0])
    parts = [held.only([domain]) for domain in "ab"]
    chances = [
        jax.nn.softmax(logits(run.last.network, p.inputs))[np.arange(len(p)), p.labels]
        for p in parts
    ]
    assert run.history[-1]["loss"] == pytest.approx(
        np.mean([-np.log(c).mean() for c in chances]), rel=1e-3
    )


@pytest.mark.parametrize(
    "name",
    ["irm", "vrex", "coral", "mmd", "dann", "cdann", "sagnet", "contrastive-feature", "cace-nd"],
)
def test_a_penalty_reaches_the_weights(name):
    quick = {"learning_rate": 5e-3, "predictor_width": 16}
    method = METHODS[name].with_settings(quick, strict=False)
    weight = "weight" if hasattr(method, "weight") else "contrast_weight"
    off, on = (
        train(method.with_settings({weight: w}), SOURCES, synthetic.ON_FEATURES) for w in (0, 1)
    )
    assert not synthetic.same_weights(off.last.network, on.last.network)


@pytest.mark.usefixtures("full_precision")
def test_fine_tuning_freezes_batch_norm_so_a_batch_of_one_is_like_any_other(tmp_path):
    backbone = load_backbone(write_tiny_backbone(tmp_path, "resnet"), size=32)
    setup = dataclasses.replace(
        synthetic.ON_IMAGES, body="backbone", backbone=backbone, steps=2, batch_size=2, augment=True
    )
    data = synthetic.images(each=3, side=32, channels=3)
    network = train(METHODS["erm"], synthetic.sources(data), setup).last.network
    assert not synthetic.same_weights(network.encoder.body, backbone)
    np.testing.assert_allclose(
        network(data.inputs[:1]), logits(network, data.inputs)[:1], atol=1e-4
    )
