import dataclasses

import jax
import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax._internal import devices, progress
from causal_jax.algorithms import registry
from causal_jax.backbones.backbone import FAMILIES
from causal_jax.errors import DataWarning
from causal_jax.models.weights import named_weights
from causal_jax.training import loop, presets

DATA = synthetic.images("abc", each=10, side=16, channels=3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = write_tiny_backbone(tmp_path_factory.mktemp("tiny"), "dinov2")
    return {"backbone": str(folder), "size": 16, "fine_tune": True, "batch_size": 2}


def test_every_family_has_a_rate_in_every_preset():
    assert all(FAMILIES.keys() <= setups.keys() for setups in presets.PRESETS.values())


def test_a_transformer_warms_up_to_its_own_rate_while_its_head_learns_faster(tiny):
    setup = presets.choose(DATA, preset="paper", steps=1, **tiny)
    setup = dataclasses.replace(setup, pace=setup.pace._replace(ramp=10))
    method, sources = registry.trials("erm", setup, 0)[0], synthetic.sources(DATA)
    before, after = (
        named_weights(loop.train(each, sources, setup).last.network)
        for each in (dataclasses.replace(method, learning_rate=0.0), method)
    )
    # Adam's first step moves a weight by its whole rate.
    moved = {name: abs(after[name] - before[name]).max() for name in after}
    assert moved["encoder.body.net.embed.kernel"] == pytest.approx(1e-6, rel=0.05)
    assert moved["head.layers.0.kernel"] == pytest.approx(1e-3, rel=0.05)


def test_a_resnets_features_get_a_gentler_contrast_than_their_effects(tiny, tmp_path):
    def weights(*names, **options):
        setup = presets.choose(DATA, **tiny | options)
        return [registry.trials(name, setup, 0)[0].contrast_weight for name in names]

    resnet = {"backbone": str(write_tiny_backbone(tmp_path, "resnet"))}
    names = ("contrastive-feature", "contrastive-feature-swad", "cace-nd", "cace-d")
    assert weights(*names, **resnet) == [0.001, 0.001, 0.1, 0.1]
    assert weights(*names, **resnet, settings={"contrast_weight": 2}) == [2] * 4
    assert weights(*names, **resnet, preset="paper") == [1] * 4


def test_a_fit_gives_its_plan_warns_below_the_frozen_backbone_and_drops_bfloat16_on_a_cpu(
    tiny, tmp_path, monkeypatch
):
    notes, options = [], {"method": "erm", "steps": 20, "settings": {"learning_rate": 1e-9}}
    monkeypatch.setattr(progress, "note", notes.append)
    with monkeypatch.context() as gpu, pytest.warns(DataWarning, match="below the frozen"):
        gpu.setattr(devices, "compute_dtype", lambda precision: "bfloat16")
        model = causal_jax.fit(DATA, targets="c", out=tmp_path, **tiny, **options)
    assert any("Plan: 1 run × 1 trial × 20 steps, or 80 images to train on." in n for n in notes)
    assert model.network.architecture.dtype == "bfloat16"
    if jax.default_backend() == "cpu":
        assert causal_jax.load(tmp_path).network.architecture.dtype == "float32"
    assert np.isfinite(model.predict(DATA.inputs[:2]).probabilities).all()
