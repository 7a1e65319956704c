import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import synthetic
from sklearn import metrics

import causal_jax
from causal_jax import benchmark
from causal_jax.data.record import Subset
from causal_jax.errors import InputError
from causal_jax.training import presets

WHOLE = synthetic.cued((0.9,), each=400).take(np.arange(650))
DATA = dataclasses.replace(WHOLE, parts=np.where(np.arange(650) % 3, Subset.TRAIN, Subset.TEST))
TEST = DATA.take(DATA.listed(Subset.TEST))


@pytest.fixture(scope="module")
def model():
    return causal_jax.fit(DATA, method="erm-balanced", by="cue")


def test_the_figures_are_those_of_the_saved_model_on_the_test_split(model):
    truth, said = np.array(TEST.classes)[TEST.labels], model.predict(TEST.inputs).labels
    found = causal_jax.evaluate(model, DATA, by="cue")
    assert found.accuracy == pytest.approx(metrics.accuracy_score(truth, said))
    assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, said))
    assert found.confusion == metrics.confusion_matrix(truth, said).tolist()
    groups = {
        f"{name}, cue={cue}": (said == name)[(truth == name) & (TEST.columns["cue"] == cue)].mean()
        for name in TEST.classes
        for cue in "01"
    }
    assert {group.name: group.accuracy for group in found.groups} == pytest.approx(groups)
    assert found.worst_group.name == min(groups, key=groups.get)
    assert model.summary["test"]["worst_group"] == found.worst_group.to_json()


def test_a_sweep_gives_the_same_worst_group(model, tmp_path):
    plan = benchmark.Plan(["erm-balanced"], benchmark.splits_for("a", "test-split"), 1, by="cue")
    [row] = benchmark.sweep(DATA, plan, presets.choose(DATA), tmp_path / "run").rows
    assert row["worst_group"] == pytest.approx(model.summary["test"]["worst_group"]["accuracy"])
    assert "worst-group accuracy" in causal_jax.write_report(tmp_path / "run")
    with pytest.raises(InputError, match="no test split"):
        benchmark.sweep(WHOLE, plan, presets.choose(WHOLE), tmp_path / "other")


def test_classes_are_matched_by_name_and_a_stranger_is_refused(model):
    dogs = TEST.inputs[TEST.labels == 1]
    assert causal_jax.evaluate(model, (dogs, ["dog"] * len(dogs))).accuracy > 0.8
    with pytest.raises(InputError, match="knows only cat, dog"):
        causal_jax.evaluate(model, (dogs, ["fox"] * len(dogs)))


def test_the_command_prints_json_leaves_out_training_data_and_keeps_a_model_safe(command):
    command("fit data.npz --out run --method lda")
    found = json.loads(command("evaluate run data.npz --json --out seen")[1])
    assert found["worst_group"]["accuracy"] <= found["balanced_accuracy"] + 1e-9
    assert found["left_out"] == {"identical": 288}
    assert "chose the model&#39;s settings" in Path("seen/report.html").read_text()
    assert "Confusion matrix" in command("evaluate run data.npz")[1]
    assert "holds a fitted model" in command("evaluate run data.npz --out run --overwrite")[0]


def test_five_patients_prove_little_however_many_images_they_have():
    data = synthetic.features("a", each=100, noise=0.1)
    model = causal_jax.fit(data.take(np.arange(0, 300, 2)), method="lda")
    others = data.take(np.arange(1, 300, 2))
    patients = dataclasses.replace(others, groups=np.arange(150) % 5)
    lows = [
        causal_jax.evaluate(model, each).intervals["accuracy"][0] for each in (others, patients)
    ]
    assert lows == pytest.approx([0.975, 0.025 ** (1 / 5)], abs=0.01)
