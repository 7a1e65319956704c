"""What each format version wrote still opens, whole. `writer.py` made the folders."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from formats import writer
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax import pns
from causal_jax.benchmark import Results, sweeps
from causal_jax.training.cohort import Cohort


@pytest.fixture(params=["v1", "v2", "v3", "v4"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


def expected(stored, name):
    return json.loads((stored / "expected.json").read_text())[name]


def test_a_model_predicts_what_it_did(stored):
    model = causal_jax.load(stored / "fit")
    model = model if jax.default_backend() == "cpu" else model.in_float32()  # As it was on a CPU.
    found = model.predict(writer.PICTURES.inputs).probabilities
    np.testing.assert_allclose(found, expected(stored, "probabilities"), atol=2e-3)


def test_scores_and_the_account_give_a_report(stored):
    assert pns.Scores.load(stored / "fit" / "scores.npz").sf.shape == (1, 2)
    removed = "shortcuts" in causal_jax.load(stored / "fit").summary
    said = "art 0 of the images" if removed else "PNS kept"
    causal_jax.write_report(stored / "fit")
    assert said in (stored / "fit/report.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.*unlike the training data")
@pytest.mark.parametrize(("version", "parts"), [("v2", 24), ("v3", 24), ("v4", 5)])
def test_a_model_keeps_its_parts_and_what_is_familiar(version, parts):
    model = causal_jax.load((stored := Path(__file__).parent / version) / "fit")
    assert model.parts.masks(model.tokens(writer.PICTURES.inputs)).shape == (30, parts, 4, 4)
    found = model.predict(writer.PICTURES.inputs, trust=True).unfamiliar
    assert (found == expected(stored, "unfamiliar")).mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*the model had seen")
@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_run_knows_its_training_data_and_its_own_files(tmp_path, version):
    run = shutil.copytree(Path(__file__).parent / version / "fit", tmp_path / "run")
    found = causal_jax.evaluate(run, writer.PICTURES)
    assert found.left_out == {"identical": 12, "validation": 3}
    causal_jax.fit(writer.FEATURES, method="lda", out=run, overwrite=True)
    assert not list(run.glob("*.earlier-*"))


def test_a_checkpoint_resumes_to_the_same_weights(stored, monkeypatch):
    advance, starts = Cohort.advance, []
    monkeypatch.setattr(Cohort, "advance", lambda *a: starts.append(a[1]) or advance(*a))
    logits = writer.training(stored / "checkpoints").last.network(writer.FEATURES.inputs)
    assert starts == [10]
    np.testing.assert_allclose(logits, expected(stored, "logits"), atol=1e-3)


def test_a_sweep_opens_and_has_nothing_left_to_run(stored, monkeypatch):
    rows = [json.loads(line) for line in (stored / "sweep/results.jsonl").read_text().splitlines()]
    assert len(rows) == 2
    assert Results.load(stored / "sweep").rows == rows
    monkeypatch.delattr(sweeps, "fit_trials")
    assert writer.sweeping(stored / "sweep").missing() == {}


@pytest.mark.parametrize("name", ["many", "adapted"])
@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_clinics_models_give_the_answers_that_they_gave(name, version, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / version / "clinic", tmp_path / "clinic")
    answers, probabilities = json.loads((folder / "expected.json").read_text())[name]
    found = causal_jax.load(folder / name).predict(writer.FEATURES.inputs)
    assert found[1].tolist() == answers
    np.testing.assert_allclose(found.probabilities, probabilities, atol=1e-4)
    assert causal_jax.write_report(folder / name)


@pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
def test_a_review_still_knows_its_cue(tmp_path):
    backbone = str(write_tiny_backbone(tmp_path, "dinov2"))
    review = Path(__file__).parent / "v4/fit/review.json"
    options = {"backbone": backbone, "size": 32, "trials": 1, "targets": "b"}
    summary = causal_jax.fit(writer.PICTURES, review=review, **options).summary
    assert [each["name"] for each in summary["shortcuts"] if each["asked"]] == ["part:0"]
