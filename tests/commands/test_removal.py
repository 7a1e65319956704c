"""`fit` on data with a known shortcut: what it reports, and what the saved model then does."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import synthetic
from conftest import slow_but_for
from sklearn.linear_model import LogisticRegression
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones import extraction
from causal_jax.commands import stages
from causal_jax.errors import DataWarning, InputError
from causal_jax.models import Classifier
from causal_jax.removal.loop import _less_reliant_head, _unasked, context_of
from causal_jax.suspects import Context
from causal_jax.suspects.column import Column
from causal_jax.training import presets

SCENES, FAIR = synthetic.scenes(), synthetic.scenes((0.5,), each=100, seed=1)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = write_tiny_backbone(tmp_path_factory.mktemp("tiny"), "dinov2")
    return {"backbone": str(folder), "size": 48, "trials": 1}


def worst(model, data, by):
    return causal_jax.evaluate(model, data, by=by).worst_group.accuracy


def test_one_domain_asks_about_the_background_and_ignoring_it_mends_the_worst_group(
    tiny, tmp_path, monkeypatch
):
    plain = causal_jax.fit(data := dataclasses.replace(SCENES, columns={}), **tiny)
    first = [*plain.summary["shortcuts"], *plain.summary["open"]][0]
    assert "background" in (first["name"], *first["faces"])
    causal_jax.fit(data, ignore="background", out=tmp_path, **tiny)
    with monkeypatch.context() as patch:
        patch.delattr(extraction, "map_batches")  # The altered images are cached too.
        causal_jax.fit(data, ignore="background", **tiny)
    mended = causal_jax.load(tmp_path)
    assert worst(mended, FAIR, "ground") > worst(plain, FAIR, "ground") + 0.1
    fresh = mended.predict(FAIR.inputs).probabilities
    np.testing.assert_allclose(fresh, mended.probabilities(FAIR), atol=0.02)
    assert mended.summary["shortcuts"][-1]["removed"] and not mended.backbone.pool.kept.all()


def test_the_targets_reach_neither_the_parts_nor_the_removal(tiny):
    data = synthetic.scenes((0.95, 0.7, 0.5), each=60)
    first, second = (
        causal_jax.fit(each, targets="c", ignore="background", **tiny)
        for each in (data, synthetic.with_other_targets(data, "c"))
    )
    assert synthetic.same_weights((first.network, first.parts), (second.network, second.parts))


def test_the_command_in_the_report_runs_and_removes_what_it_names(command):
    data = synthetic.cued((0.95, 0.7))
    synthetic.write_features(Path("cued.npz"), data)
    flags = "--trials 1 --method erm-balanced"
    shown = command(f"fit cued.npz --out run {flags}")[1]
    [line] = re.findall(r"causal-jax (fit .*)", shown)
    assert command(" ".join(shlex.split(line)))[0] == 0
    [found] = json.loads(Path("run-round-2/summary.json").read_text())["shortcuts"]
    assert (found["name"], found["removed"]) == ("domain-cue", True)


@pytest.mark.parametrize("method", slow_but_for([None, "erm", "mixup", "cace-nd"], None, "erm"))
def test_a_column_is_ignored_by_any_method_that_trains_by_cross_entropy(method):
    data, fair = synthetic.cued((0.95, 0.95, 0.5)), synthetic.cued((0.5,), seed=1)
    plain, mended = (
        causal_jax.fit(data, method=method, targets="c", ignore=ignore, trials=1)
        for ignore in ((), "column:cue")
    )
    assert worst(mended, fair, "cue") > worst(plain, fair, "cue") + 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": "column:cu"}, "did you mean 'column:cue'"),
        ({"ignore": "background"}, "needs images"),
        ({"ignore": "column:cue", "method": "lda"}, "can't ignore"),
        ({"by": "place"}, "unknown column"),
    ],
)
def test_what_cannot_be_ignored_is_refused_with_the_choices(options, message):
    with pytest.raises(InputError, match=message):
        causal_jax.fit(synthetic.cued((0.9, 0.9)), **options)


def test_a_budget_that_does_not_apply_is_said_not_to():
    with pytest.warns(DataWarning, match="steps and learning_rate do not apply"):
        causal_jax.fit(synthetic.features("a"), steps=9, settings={"learning_rate": 1}, trials=1)


@pytest.mark.parametrize(
    ("positives", "unit"), [((0.01, 0.01), 1), ((0.1, 0.9), 1), ((0.5, 0.5), 1000)], ids=str
)
def test_the_default_is_as_good_as_balanced_logistic_regression(positives, unit):
    rng, site = np.random.default_rng(0), np.arange(4500) % 3
    y = (rng.random(4500) < np.array([*positives, 0.5])[site]).astype(int)
    z = rng.normal(size=(4500, 16)) + 3 * np.outer(y, np.eye(16)[1])
    oracle = LogisticRegression(class_weight="balanced").fit(z[site < 2], y[site < 2])
    expected = oracle.score(z[site == 2], y[site == 2])
    z[:, 0] *= unit
    summary = causal_jax.fit((z, y, site), targets="2", trials=1).summary
    assert summary["unseen"]["2"]["accuracy"] > expected - 0.03
    assert summary["shortcuts"] == []


@pytest.mark.parametrize("kind", slow_but_for(["resnet", "dinov2"], "dinov2"))
def test_a_stamp_with_no_counter_example_is_a_shortcut_and_crossing_removes_it(kind, tmp_path):
    data, fair = synthetic.stamped(1.0), synthetic.stamped(0.5, seed=1)
    options = {"backbone": str(write_tiny_backbone(tmp_path, kind)), "size": 48, "trials": 1}
    plain = causal_jax.fit(data := dataclasses.replace(data, columns={}), **options)
    assert [each["name"] for each in plain.summary["shortcuts"]] == ["mark"]
    mended = causal_jax.fit(data, ignore="mark", **options)
    assert [(s["name"], s["removed"]) for s in mended.summary["shortcuts"]] == [("mark", True)]
    assert worst(mended, fair, "stamp") > worst(plain, fair, "stamp") + 0.2


def test_kept_segments_give_way_to_the_linear_head_where_a_shortcut_sways_them_more():
    data = synthetic.cued((0.9, 0.9), each=400, seed=1)
    place = stages.split(data, data.domain_names, presets.choose(data, trials=1), 0)
    fitted, method = stages.fit("pns-balanced", place)
    cue = [Column("cue", Context(data))]
    reads_the_cue = Classifier.linear(
        np.outer(np.eye(12)[1], [-1, 1]).astype("f4"), np.zeros(2, "f4")
    )
    [plain] = fitted.controls["linear"]
    cheat = dataclasses.replace(
        fitted, network=plain.network.with_layers(head=reads_the_cue), applied=True
    )
    assert _less_reliant_head(cheat, cue, method, place).network is plain.network
    fair = dataclasses.replace(cheat, network=plain.network)
    assert _less_reliant_head(fair, cue, method, place).applied


def test_a_cue_that_only_wrong_labels_speak_against_does_not_choose_the_head():
    data = dataclasses.replace(synthetic.cued((0.5, 0.5), 1000, signal=1.5), columns={})
    wrong = np.random.default_rng(99).random(len(data)) < 0.4 * data.domains
    data = stages.check(dataclasses.replace(data, labels=data.labels ^ wrong), False).data
    place = stages.split(data, data.domain_names, presets.choose(data, trials=1), 0)
    fitted, method = stages.fit("pns-balanced", place)
    assert _unasked([], fitted, method, context_of(place), place) == ([], [])
