"""No command scores an example that its model has seen, and each leaves out no more than that."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax import Dataset, Head, benchmark
from causal_jax.data import gate, splits
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError
from causal_jax.training import presets

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
QUICK = {"method": "lda", "trials": 1}


def noise(n=200, seed=0, **more):
    rng = np.random.default_rng(seed)
    data = Dataset.from_arrays(rng.normal(size=(n, 64)), np.arange(n) % 2)
    return dataclasses.replace(data, **more)


def leaky():
    """100 training rows. Of 60 test rows, 10 repeat one, 8 round one, and 6 share its patient."""
    data = noise(160, parts=np.repeat([Subset.TRAIN, Subset.TEST], [100, 60]))
    data.inputs[100:110], data.inputs[110:118] = data.inputs[:10], data.inputs[10:18].astype("f2")
    return dataclasses.replace(data, groups=np.r_[:118, 20:26, 124:160])


LEAKS = {"identical": 10, "copy": 8, "group": 6}


def test_fit_counts_each_reason_and_trains_as_if_there_were_no_test(tmp_path):
    with pytest.warns(DataWarning, match="24 examples that the model had seen are not scored"):
        model = causal_jax.fit(leaky(), out=tmp_path, **QUICK)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["left_out"], summary["test"]["examples"]) == (LEAKS, 36)
    assert "6 are from a patient or group" in causal_jax.write_report(tmp_path)
    alone = causal_jax.fit(leaky().take(np.arange(100)), **QUICK)
    assert synthetic.same_weights(model.network, alone.network)


def test_evaluate_knows_the_training_data_in_a_file_of_its_own(tmp_path):
    causal_jax.fit(leaky().take(np.arange(100)), out=tmp_path, **QUICK)
    found = causal_jax.evaluate(tmp_path, leaky().take(np.arange(100, 160)))
    assert (found.examples, sum(found.left_out.values()), found.concerns) == (36, 24, [])


def test_a_patient_is_known_by_name_across_tables_and_spellings(tmp_path):
    for name, seed, ids in (("a", 0, "P{}"), ("b", 1, "p {}")):
        data, patients = noise(seed=seed), [ids.format(80 * seed + row // 2) for row in range(200)]
        np.savez(tmp_path / name, features=data.inputs, labels=data.labels, PatientID=patients)
    found = causal_jax.evaluate(causal_jax.fit(tmp_path / "a.npz", **QUICK), tmp_path / "b.npz")
    assert found.examples == 160
    assert found.left_out.keys() == {"group", "validation"}


def test_evaluate_on_the_data_of_the_fit_scores_the_held_out_rows_and_says_so():
    model = causal_jax.fit(noise(), **QUICK)
    found = causal_jax.evaluate(model, noise())
    assert (found.examples, found.left_out) == (40, {"identical": 160})
    assert found.accuracy == pytest.approx(model.summary["sources"]["all"]["accuracy"])
    assert "chose the model's settings" in found.concerns[0]


def test_a_moved_model_says_that_it_could_not_check_and_still_knows_its_very_data(tmp_path):
    causal_jax.fit(noise(), out=tmp_path / "run", **QUICK)
    causal_jax.fit(noise(seed=1), out=tmp_path / "other", **QUICK)
    moved = shutil.copy(tmp_path / "run/model.safetensors", tmp_path)
    shutil.copy(tmp_path / "other/seen.npz", tmp_path)
    assert "could not be made" in causal_jax.evaluate(moved, noise(201)).concerns[0]
    with pytest.raises(InputError, match="nothing honest is left"):
        causal_jax.evaluate(moved, noise())


def test_audit_and_score_leave_out_the_training_split_and_its_kin(tmp_path):
    data = leaky()
    answers = tmp_path / "answers.csv"
    answers.write_text("path,label\n" + "".join(f"{i},{y}\n" for i, y in enumerate(data.labels)))
    found = causal_jax.audit(data, predictions=answers)
    assert (found.left_out, found.test.examples) == ({"training": 100} | LEAKS, 36)
    scores = causal_jax.score(data, head=Head(np.eye(64, 2), np.zeros(2)), segments=2)
    assert scores.counts.tolist() == [36]


def two_sites(shared):
    data = noise(domains=np.arange(200) // 100, domain_names=("a", "b"))
    data.inputs[100 : 100 + shared] = data.inputs[:shared]
    return data


def test_each_fold_leaves_out_what_the_other_domains_hold():
    summary = causal_jax.fit(two_sites(30), **QUICK).summary
    assert [summary["unseen"][name]["examples"] for name in "ab"] == [70, 70]
    assert summary["left_out"] == {"identical": 60}


def test_with_nothing_left_a_target_is_refused_and_a_fold_is_explained():
    with pytest.raises(InputError, match=r"nothing honest is left.* domain b.*give examples"):
        causal_jax.fit(two_sites(100), targets="b", **QUICK)
    summary = causal_jax.fit(two_sites(100), **QUICK).summary
    assert summary["unseen"] == {}
    assert "b could not be left out: nothing honest" in summary["concerns"][-1]


@pytest.mark.parametrize(
    ("official", "examples", "note"),
    [
        (False, 70, "30 examples that the model had seen are not"),
        (True, 100, "scored all the same"),
    ],
)
def test_a_sweep_passes_the_gate_unless_its_protocol_is_official(
    tmp_path, official, examples, note
):
    data = dataclasses.replace(two_sites(30), official=official)
    plan = benchmark.Plan(["lda"], [splits.given("ab", targets="b")], 1)
    [row] = benchmark.sweep(data, plan, presets.choose(data, trials=1), tmp_path).rows
    assert row["examples"] == examples
    assert note in causal_jax.write_report(tmp_path)
    assert causal_jax.fit(data, targets="b", **QUICK).summary["unseen"]["b"]["examples"] == 70


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_lists_say_no_group_is_on_two_sides_and_no_other_row_is_dropped(seed):
    rng = np.random.default_rng(seed)
    data = noise(240, seed, domains=rng.integers(3, size=240), domain_names=("a", "b", "c"))
    lists = np.where(data.domains == seed % 3, 0, rng.integers(4, size=240))
    data = gate.linked(dataclasses.replace(data, parts=lists, groups=rng.integers(300, size=240)))
    sources = splits.split_sources(data, "ab", seed)
    trained, held = set(sources.train.groups), set(sources.validation.groups)
    assert not trained & held
    target = data.only("c")
    target = target.take(target.listed(Subset.TEST)) if seed % 3 != 2 else target
    expected = [group for group in target.groups if group not in trained | held]
    assert splits.evaluation_set(data, "c", "ab").groups.tolist() == expected


def test_a_validation_list_that_repeats_the_training_rows_gives_way_to_a_seeded_one():
    twice = noise().take(np.tile(np.arange(200), 2))
    data = dataclasses.replace(twice, parts=np.repeat([Subset.TRAIN, Subset.VALIDATION], 200))
    summary = causal_jax.fit(data, **QUICK).summary
    assert (summary["left_out"], summary["sources"]["all"]["examples"]) == ({"identical": 200}, 40)
