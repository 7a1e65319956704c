"""Thresholds and new sites, on Gaussian classes whose true posterior is known."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from scipy.special import expit, logit

import causal_jax
from causal_jax.classifier.threshold import threshold_for
from causal_jax.errors import DataWarning, InputError
from causal_jax.evidence.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def site(count, share, seed, moved=0.0):
    rng = np.random.default_rng(seed)
    sick = rng.random(count) < share
    z = rng.normal(size=(count, 6)) + np.outer(2 * sick - 1, np.eye(6)[0]) + moved
    return z, np.where(sick, "mel", rng.choice(["nv", "bkl"], count))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    causal_jax.fit(site(3000, 0.4, 0), out=folder, columns={"positive": "mel"}, sensitivity=0.9)
    return folder


def gap_from_the_truth(model, share):
    z, _ = site(2000, share, 9)
    return np.abs(model.predict(z).probabilities[:, 1] - expit(2 * z[:, 0] + logit(share))).mean()


def test_the_threshold_is_saved_exported_and_used_everywhere(run, command):
    z, labels = site(4000, 0.5, 1)
    np.savez("new.npz", features=z, labels=labels)
    assert not command(f"predict {run} new.npz --probabilities")[0]
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    said = np.array([row["label"] == "positive" for row in rows])
    assert (found := said[labels == "mel"].mean()) == pytest.approx(0.9, abs=0.04)
    assert causal_jax.evaluate(run, "new.npz").diagnoses[0].sensitivity.value == pytest.approx(
        found
    )
    causal_jax.export(run, out="m.onnx")
    session = onnxruntime.InferenceSession("m.onnx")
    threshold = json.loads(session.get_modelmeta().custom_metadata_map["thresholds"])["positive"]
    [chances] = session.run(None, {"features": z.astype("f4")})
    assert ((chances[:, 1] > threshold) == said).all() and threshold < 0.48
    np.testing.assert_allclose([float(row["p_positive"]) for row in rows], chances[:, 1], atol=1e-5)
    assert "Sensitivity" in causal_jax.write_report(run)


def test_a_threshold_reaches_its_sensitivity_on_average_even_from_few():
    rng, data = np.random.default_rng(0), causal_jax.Dataset.from_arrays(np.eye(30), [0] + [1] * 29)
    found = [threshold_for(Examples(data, rng.random((30, 2))), 0.9).value for _ in range(1000)]
    assert 1 - np.mean(found) == pytest.approx(0.9, abs=0.006)
    with pytest.raises(InputError, match="needs 99 positive examples"):
        threshold_for(Examples(data, rng.random((30, 2))), 0.99)
    with pytest.raises(InputError, match="--positive"):
        causal_jax.fit(site(100, 0.5, 0), sensitivity=0.9)


def test_a_site_is_told_from_unlabelled_examples(run):
    same = causal_jax.site(run, site(1500, 0.3, 2)[0])
    assert (
        same.verdict == "alike" and same.shares["positive"].low < 0.3 < same.shares["positive"].high
    )
    far = site(400, 0.3, 2, moved=3 * np.eye(6)[3:].sum(axis=0))[0]
    other = causal_jax.site(run, far)
    assert other.verdict == "unlike" and other.doubts and other.shifted
    with pytest.warns(DataWarning, match="unlike the training data"):
        causal_jax.load(run).predict(np.r_[site(300, 0.4, 3)[0], far[:100]], trust=True)


@pytest.mark.parametrize("using", ["prevalence", "unlabelled", "labelled"])
def test_adapting_gives_the_true_posterior_and_the_same_answers(run, tmp_path, using):
    z, labels = site(200 if using == "labelled" else 2000, 0.1, 3)
    given = {"prevalence": {"prevalence": 0.1}, "unlabelled": {"data": z}}
    causal_jax.adapt(run, out=tmp_path, **given.get(using, {"data": (z, labels)}))
    old, new = causal_jax.load(run), causal_jax.load(tmp_path)
    assert gap_from_the_truth(new, 0.1) < 0.04 < 0.15 < gap_from_the_truth(old, 0.1)
    assert (old.predict(z).labels == new.predict(z).labels).all()
    assert "were adapted" in causal_jax.write_report(tmp_path)
    assert causal_jax.export(new, out=tmp_path / "m.onnx") < 1e-4
    assert gap_from_the_truth(causal_jax.adapt(new, prevalence=0.7), 0.7) < 0.05
    if using == "labelled":
        with pytest.raises(InputError, match="nothing honest"):
            causal_jax.evaluate(new, (z, labels))


def test_a_model_is_not_adapted_where_its_own_check_objects(run):
    old, far = causal_jax.load(run), site(400, 0.1, 2, moved=3 * np.eye(6)[3:].sum(axis=0))[0]
    assert gap_from_the_truth(causal_jax.adapt(old, far), 0.1) == gap_from_the_truth(old, 0.1)
    right = causal_jax.adapt(old, prevalence=0.3)
    done = [causal_jax.adapt(right, site(30, 0.3, seed)) for seed in range(4, 10)]
    worse = [m for m in done if np.diff(m.summary["adaptation"]["loss"]) > 0]
    assert worse and all(m.shift == right.shift for m in worse)
    with pytest.raises(InputError, match="replace the original"):
        causal_jax.adapt(run, prevalence=0.1, out=run, overwrite=True)


def test_the_commands_say_what_they_found(run, command):
    np.savez("new.npz", features=site(300, 0.1, 5)[0])
    assert "estimated class shares" in command(f"site {run} new.npz")[1]
    assert "from unlabelled examples" in command(f"adapt {run} new.npz --out a")[1]
    assert "write 5% as 0.05" in command(f"adapt {run} --prevalence 5 --out b")[0]
