"""Calibration, unfamiliar inputs, and ONNX."""

import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import synthetic
from scipy.special import softmax
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.classifier import model_file, onnx_graph
from causal_jax.classifier.many import ManyLabels
from causal_jax.errors import CausalJaxError, DataWarning, InputError
from causal_jax.evidence.accuracy import calibration_error
from causal_jax.evidence.examples import Examples

SCENES = synthetic.scenes(each=20)


def test_probabilities_are_calibrated_on_fresh_examples():
    data = synthetic.features("a", each=1200, noise=7, width=200, shift=0)
    fresh = data.take(np.arange(3600) % 3 > 0)
    model = causal_jax.fit(
        data.take(np.arange(0, 3600, 3)), method="erm-balanced", settings={"decay": 0.01}
    )
    chances = model.predict(fresh.inputs).probabilities
    raw = softmax(np.log(chances) * model.temperature, axis=1)
    after, before = (calibration_error(Examples(fresh, p)) for p in (chances, raw))
    assert after < 0.05 < before / 1.5


def test_a_model_is_less_sure_when_left_out_domains_showed_it_too_sure():
    data = synthetic.features("abc", each=60, shift=2.5, noise=1.5)
    sure, wary = (causal_jax.fit(d, method="lda", trials=1) for d in (data.only("a"), data))
    assert wary.temperature > 2 * sure.temperature


def test_trust_flags_one_in_twenty_familiar_inputs_and_all_strange_ones(command):
    data = synthetic.features("a", each=800)
    causal_jax.fit(data.take(np.arange(0, 2400, 2)), method="lda", out="run")
    model = causal_jax.load("run")
    found = model.predict(data.inputs[1::2], trust=True)
    assert 0.02 < found.unfamiliar.mean() < 0.09
    np.savez("far.npz", features=data.inputs[:9] + 6)
    with pytest.warns(DataWarning, match="9 of 9 inputs are unlike"):
        model.predict("far.npz", trust=True)
    for flag, more in (("--trust", ["1"]), ("", [])):
        command(f"predict run far.npz {flag}")
        assert list(csv.reader(Path("predictions.csv").read_text().splitlines()))[1][3:] == more


def exported(model, folder, inputs):
    causal_jax.export(model, out=folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    [found] = session.run(["probabilities"], {"images" if inputs.ndim == 4 else "features": inputs})
    return found, session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("resnet", {"ignore": "part:0"}),
        ("dinov2", {"ignore": "part:0,1"}),
        ("siglip", {}),
        ("vit", {"method": "erm", "fine_tune": True, "steps": 1, "batch_size": 2}),
        (None, {"method": "erm", "steps": 1, "batch_size": 2, "backbone": "none"}),
    ],
)
def test_a_model_of_images_gives_the_same_answers_in_onnx(tmp_path, kind, options):
    backbone = {"backbone": str(write_tiny_backbone(tmp_path, kind))} if kind else {}
    usual = {"method": "erm-balanced", "size": 48, "trials": 1, "precision": "float32"}
    model = causal_jax.fit(SCENES, **usual | backbone | options)
    found, about = exported(model, tmp_path, SCENES.inputs[::6])
    np.testing.assert_allclose(found, model.predict(SCENES.inputs[::6]).probabilities, atol=5e-3)
    assert (json.loads(about["classes"]), about["image_size"]) == (["cat", "dog"], "48")


def test_a_model_of_features_is_exported_only_if_it_agrees_and_replaces_no_file(
    tmp_path, monkeypatch
):
    data = synthetic.features("a", width=70)
    model = causal_jax.fit(data, method="erm-mlp", steps=50, trials=1)
    found, _ = exported(model, tmp_path, data.inputs)
    np.testing.assert_allclose(found, model.predict(data.inputs).probabilities, atol=1e-4)
    with pytest.raises(InputError, match="--overwrite"):
        causal_jax.export(model, out=tmp_path / "model.onnx")
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        causal_jax.export(model, out=tmp_path / "mine.onnx", overwrite=True)
    monkeypatch.setitem(onnx_graph._ELEMENTWISE, "max", "Min")
    with pytest.raises(CausalJaxError, match="nothing was written"):
        causal_jax.export(model, out=tmp_path / "wrong.onnx")
    assert not (tmp_path / "wrong.onnx").exists()


def test_a_method_that_adapts_to_its_domain_says_why_it_cannot_be_exported(tmp_path):
    model = causal_jax.fit(synthetic.features("a"), method="mtl", steps=2, trials=1)
    with pytest.raises(InputError, match="depends on all the others"):
        causal_jax.export(model, out=tmp_path / "model.onnx")


@pytest.mark.usefixtures("full_precision")
def test_a_model_of_an_earlier_format_pools_each_patchs_own_token(tmp_path):
    data = synthetic.scenes(each=20, side=64)
    tiny = str(write_tiny_backbone(tmp_path / "tiny", "dinov2"))
    model = causal_jax.fit(data, backbone=tiny, size=64, trials=1, ignore="background")
    about, weights = model_file._packed(**model.stored)
    assert about.pop("merges")
    model_file._write(tmp_path / "old.safetensors", about | {"format_version": 3}, weights)
    causal_jax.load(tmp_path / "old.safetensors").save(tmp_path / "again")
    old = causal_jax.load(tmp_path / "again")

    z, tokens = map(np.asarray, model.base.features_and_map(data.inputs))
    low, step = tokens.min(axis=(1, 2), keepdims=True), np.ptp(tokens, (1, 2), keepdims=True) / 15
    low, step = (each.astype(np.float16).astype(np.float32) for each in (low, step))
    tokens = low + step * np.round((tokens - low) / step).clip(0, 15)
    halves = z[:, :16], (tokens * model.backbone.pool.weights(tokens)).sum(axis=(1, 2))
    units = [each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-9) for each in halves]
    expected = np.hstack(units)
    many = ManyLabels({"dog": old, "hound": dataclasses.replace(old)}, {})
    for found in (old.features(data)[0], *many._features(data.inputs, cache=True)):
        np.testing.assert_allclose(found, expected, atol=5e-3)
    assert np.abs(model.features(data)[0] - expected).max() > 0.01
