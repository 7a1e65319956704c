"""`auto` on a CPU: bfloat16 where it was timed to be faster, but not for a released model."""

import dataclasses

import jax
import numpy as np
import pytest
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax._internal import devices
from causal_jax.backbones import precision_timing
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.models.precision import run_in
from causal_jax.models.weights import weights_digest

PIXELS = np.random.default_rng(0).integers(256, size=(24, 32, 32, 3), dtype=np.uint8)
pytestmark = pytest.mark.skipif(not devices.on_cpu(), reason="only a CPU is timed")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tiny_backbone(tmp_path_factory.mktemp("vit"), "vit", num_hidden_layers=1)


@pytest.fixture
def seconds(monkeypatch):
    seconds = {"float32": 1.0, "bfloat16": 0.5}
    monkeypatch.setattr(precision_timing, "NARROWEST", 1)
    monkeypatch.setattr(precision_timing, "seconds_a_layer", lambda backbone, dtype: seconds[dtype])
    return seconds


@pytest.mark.parametrize(("taken", "chosen"), [(0.5, "bfloat16"), (0.9, "float32"), (3, "float32")])
def test_the_first_timing_decides_for_good(folder, seconds, taken, chosen):
    backbone, seconds["bfloat16"] = load_backbone(folder, size=32), taken
    assert precision_timing.dtype_for(backbone, "auto") == chosen
    seconds.clear()
    found = extract_features(backbone, PIXELS, precision="auto", cache=False)
    for dtype in ("float32", "bfloat16"):
        asked = extract_features(backbone, PIXELS, precision=dtype, cache=False)
        assert np.array_equal(found, asked) == (dtype == chosen)


def test_weights_narrowed_once_give_the_features_of_those_narrowed_at_each_call(folder):
    backbone = load_backbone(folder, size=32)
    before = weights_digest(backbone)
    found = extract_features(backbone, PIXELS, precision="bfloat16", cache=False)
    each_call = jax.jit(run_in, static_argnums=0)("bfloat16", backbone, PIXELS)
    np.testing.assert_allclose(found, each_call, atol=1e-5)
    assert weights_digest(backbone) == before


def test_a_resnet_is_not_timed(tmp_path, seconds):
    backbone = load_backbone(write_tiny_backbone(tmp_path, "resnet"), size=32)
    assert precision_timing.dtype_for(backbone, "auto") == "float32"


def test_a_real_layer_can_be_timed(folder):
    assert precision_timing.seconds_a_layer(load_backbone(folder, size=32), "bfloat16") > 0


@pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
def test_a_model_of_release_0_1_0_stays_in_float32(folder, seconds):
    data = PIXELS, np.arange(24) % 2, np.zeros(24, int)
    model = causal_jax.fit(data, backbone=str(folder), size=32, method="lda")
    summary = {key: value for key, value in model.summary.items() if key != "request"}
    models = model.in_float32(), dataclasses.replace(model, summary=summary), model
    full, old, new = (each.predict(PIXELS).probabilities for each in models)
    assert np.array_equal(old, full)
    assert not np.array_equal(new, full)
