import dataclasses
import errno
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax._internal import run_folder
from causal_jax.algorithms import registry
from causal_jax.algorithms.lda import LDA
from causal_jax.benchmark import Plan, Results, jobs, splits_for, sweep
from causal_jax.data.splits import hold_out, split_sources
from causal_jax.errors import DataWarning, InputError, StorageError
from causal_jax.training import presets
from causal_jax.training.loop import train
from causal_jax.training.workspace import Workspace

DATA = synthetic.features(noise=2.5)
PLAN = Plan(["lda"], splits_for(DATA.domain_names, "2to2"), seeds=2)
ONE = dataclasses.replace(PLAN, splits=splits_for(DATA.domain_names, "2to2", targets=["d"]))
FIELDS = {
    "format_version",
    "dataset",
    "backbone",
    "preset",
    "method",
    "settings",
    "trial",
    "sources",
    "target",
    "seed",
    "selection",
    "accuracy",
}


def run(out, plan=PLAN, data=DATA, shard=(0, 1), **options):
    return sweep(data, plan, presets.choose(data, **{"steps": 100} | options), out, shard=shard)


def lines(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


@pytest.fixture
def fits(monkeypatch):
    seen, fit = [], LDA.fit
    monkeypatch.setattr(LDA, "fit", lambda self, place: seen.append(place) or fit(self, place))
    return seen


def test_there_is_a_row_for_each_method_control_split_target_and_seed(tmp_path):
    run(
        tmp_path,
        dataclasses.replace(PLAN, methods=["erm", "pns"], splits=PLAN.splits[:2]),
        trials=2,
    )
    rows = lines(tmp_path)
    assert all(row.keys() >= FIELDS and row["target"] not in row["sources"] for row in rows)
    assert {row["method"] for row in rows} == {"erm", "pns", "pns-all", "pns-random", "pns-bottom"}
    assert (
        len({(r["method"], *r["sources"], r["target"], r["seed"]) for r in rows})
        == len(rows)
        == 5 * 2 * 2 * 2
    )


def test_a_row_is_what_fit_measures_with_that_seed(tmp_path):
    [row] = [row for row in run(tmp_path, ONE).rows if row["seed"] == 1]
    summary = causal_jax.fit(DATA, method="lda", targets=["d"], seed=1).summary
    assert (row["accuracy"], row["settings"]) == (
        summary["unseen"]["d"]["accuracy"],
        summary["settings"],
    )


def test_only_the_oracle_looks_at_the_target(tmp_path):
    plan = dataclasses.replace(
        ONE, seeds=3, selections=["source", "leave-one-source-out", "oracle"]
    )
    both = {"real": DATA, "noise": synthetic.with_other_targets(DATA, "d")}
    real, noise = (run(tmp_path / name, plan, data, trials=6).rows for name, data in both.items())
    moved = {a["selection"] for a, b in zip(real, noise, strict=True) if a["trial"] != b["trial"]}
    assert moved == {"oracle"}
    assert {(r["selection"] == "oracle", r["examples"]) for r in real} == {(False, 90), (True, 72)}


@pytest.mark.parametrize("rule", ["leave-one-source-out", "oracle"])
def test_a_rule_picks_the_trial_that_its_definition_does(rule):
    setup, trials = synthetic.ON_FEATURES, [LDA(shrinkage=s) for s in (1e3, 1e-3, 1.0)]
    place, target = Workspace(split_sources(DATA, "abc", 0), setup), DATA.only("d")

    def accuracy(method, sources, data):
        network = method.fit(Workspace(sources, setup)).network
        return (np.argmax(network(data.inputs), axis=1) == data.labels).mean()

    def value(method):
        if rule == "oracle":
            return accuracy(method, place.sources, target.take(hold_out(target, 0)))
        whole = place.sources
        fewer = {
            n: type(whole)(*(p.only(set("abc") - {n}) for p in (whole.train, whole.validation)))
            for n in "abc"
        }
        return sum(accuracy(method, fewer[name], whole.train.only(name)) for name in "abc")

    searched = jobs.TriedMethod(place, trials, [method.fit(place) for method in trials])
    [row] = jobs.rows_of(
        "lda", searched, {"d": target}, dataclasses.replace(PLAN, selections=[rule])
    )
    values = [value(method) for method in trials]
    assert row["trial"] == np.argmax(values)
    assert np.ptp(values) > 0


def test_running_again_does_only_what_is_new(tmp_path, fits):
    first = run(tmp_path, ONE, trials=1).rows
    assert run(tmp_path, ONE, trials=1).rows == first
    assert len(run(tmp_path, dataclasses.replace(ONE, seeds=3), trials=1).rows) == 3
    assert [place.seed for place in fits] == [0, 1, 2]


def test_shards_from_separate_machines_merge_into_the_whole(tmp_path):
    parts = [run(tmp_path / str(index), shard=(index, 2), trials=1) for index in (0, 1)]
    assert [len(part.missing()) for part in parts] == [6, 6]
    shutil.copytree(tmp_path / "1" / "runs", tmp_path / "0" / "runs", dirs_exist_ok=True)
    causal_jax.write_report(tmp_path / "0")
    assert lines(tmp_path / "0") == run(tmp_path / "whole", trials=1).rows


def test_a_failed_run_is_recorded_stops_no_other_and_is_tried_again(tmp_path, monkeypatch):
    fit = LDA.fit
    with monkeypatch.context() as patch:
        patch.setattr(
            LDA,
            "fit",
            lambda self, place: (
                1 / 0 if place.sources.train.domain_names == ("a", "c") else fit(self, place)
            ),
        )
        assert len(run(tmp_path, trials=1).rows) == 20
    assert "Missing: lda on a+c seed 0, 1 (ZeroDivisionError" in causal_jax.write_report(tmp_path)
    assert run(tmp_path, trials=1).missing() == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 200}, "steps was 100, and is now 200"),
        ({"trials": 2}, "trials was 4"),
        ({"settings": {"shrinkage": 2}}, "shrinkage"),
        ({"data": synthetic.features(seed=1)}, "the data differs"),
    ],
)
def test_a_folder_with_other_settings_is_refused(tmp_path, change, message):
    before = run(tmp_path, ONE).rows
    with pytest.raises(InputError, match=message):
        run(tmp_path, ONE, **change)
    assert Results.load(tmp_path).rows == before


def test_runs_copied_in_from_another_sweep_are_refused(tmp_path):
    run(tmp_path / "one", ONE), run(tmp_path / "other", PLAN, trials=1)
    shutil.copytree(tmp_path / "other" / "runs", tmp_path / "one" / "runs", dirs_exist_ok=True)
    with pytest.raises(InputError, match="other data or settings"):
        Results.load(tmp_path / "one")


def test_half_written_files_are_rebuilt(tmp_path, fits):
    whole = run(tmp_path, trials=1).rows
    for file in (tmp_path / "results.jsonl", next((tmp_path / "runs").iterdir())):
        file.write_bytes(file.read_bytes()[:-40])
    fits.clear()
    with pytest.warns(DataWarning, match="damaged"):
        run(tmp_path, trials=1)
    assert lines(tmp_path) == whole
    assert len(fits) == 2


def test_a_full_disk_stops_the_sweep_and_keeps_finished_jobs(tmp_path, monkeypatch, fits):
    def fill_up(descriptor):
        if len(fits) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(StorageError, match="disk is full"):
            run(tmp_path, trials=1)
    assert len(lines(tmp_path)) == 8
    assert run(tmp_path, trials=1).missing() == {}


def test_two_sweeps_cannot_share_a_folder(tmp_path):
    with run_folder.locked(tmp_path), pytest.raises(StorageError, match="another run"):
        run(tmp_path)


def test_every_method_gets_the_same_number_of_settings():
    setup = presets.choose(DATA)
    for name in registry.METHODS:
        assert len(set(registry.trials(name, setup, 0))) == setup.trials == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"selections": ["best"]}, "unknown selection"),
        ({"seeds": 0}, "at least one seed"),
        ({"methods": ["coral"], "selections": ["leave-one-source-out"]}, "left out"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "out", dataclasses.replace(PLAN, **changes))
    assert not (tmp_path / "out").exists()


def test_a_caption_gives_the_steps_in_the_log_and_only_the_choices_that_were_made(tmp_path):
    plan = dataclasses.replace(ONE, methods=["erm", "lda", "pns"], seeds=1, selections=["oracle"])
    run(tmp_path, plan, trials=1, steps=4, settings={"head_steps": 6})
    taken = dict.fromkeys(plan.methods, 0)
    for line in map(json.loads, (tmp_path / "training.jsonl").read_text().splitlines()):
        taken[line["method"]] = max(taken[line["method"]], line["step"])
    said = causal_jax.write_report(tmp_path)
    assert taken == {"erm": 4, "lda": 0, "pns": 6}
    assert "erm: 4 steps; lda: solved, with no steps; pns: 6 steps (head)" in said
    assert "nothing to choose" in said and "chosen on" not in said


def test_the_papers_oracle_reports_the_check_that_did_best_on_its_fifth(tmp_path):
    plan = dataclasses.replace(
        ONE, methods=["erm", "lda"], seeds=1, selections=["oracle-checkpoint"]
    )
    setup = dataclasses.replace(
        presets.choose(DATA, steps=60, trials=1, settings={"learning_rate": 0.3}), evaluate_every=5
    )
    ours, solved = sweep(DATA, plan, setup, tmp_path).rows
    target, hits = DATA.only(["d"]), []

    def observer(network):
        hits.append(np.asarray(network(target.inputs)).argmax(axis=1) == target.labels)
        return {}

    train(
        registry.trials("erm", setup, 0)[0], split_sources(DATA, "abc", 0), setup, observer=observer
    )
    peeked = hold_out(target, 0)
    best = max(range(12), key=lambda check: (hits[check][peeked].sum(), check))
    assert (ours["step"], ours["accuracy"]) == (5 * best + 5, hits[best][~peeked].mean())
    assert best < 11 and "step" not in solved
    assert "the checkpoints of erm chosen on a fifth" in causal_jax.write_report(tmp_path)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile_with_their_labels_and_the_best_in_bold(tmp_path):
    odd = dataclasses.replace(DATA, domain_names=("[a_%", "*a&#", "a é°$", "a~^{"), name="x_y")
    plan = Plan(["lda", "erm-balanced"], splits_for(odd.domain_names, "2to2"), seeds=1)
    rows = run(tmp_path, plan, odd, trials=1).rows
    causal_jax.write_report(tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}"
        r"\end{document}"
    )
    line = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    assert subprocess.run(line, cwd=tmp_path, capture_output=True).returncode == 0
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    assert (tmp_path / "paper.aux").read_text().count(r"\newlabel{tab:x-y-2to2-source") == 2
    means = [np.mean([r["accuracy"] for r in rows if r["method"] == m]) for m in plan.methods]
    best, other = (f"\\textbf{{{100 * f(means):.1f}}}" for f in (max, min))
    assert best in (tables := (tmp_path / "tables.tex").read_text()) and other not in tables


def test_nothing_compiles_after_the_first_split(tmp_path):
    """The splits hold out from 120 to 720 examples, and keep different segments."""
    data = synthetic.features(each=800, noise=2.5, width=24)
    share = np.array([0.125, 0.125, 0.5, 1])[data.domains]
    data = data.take(np.random.default_rng(0).random(len(data)) < share)
    methods = ["erm", "lda", "pns", "pns-paper", "pns-paper-joint"]
    plan, options = Plan(methods, PLAN.splits, 1), {"trials": 2, "settings": {"head_steps": 20}}
    with synthetic.compilations() as first:
        run(tmp_path, dataclasses.replace(plan, splits=plan.splits[:1]), data, **options)
    with synthetic.compilations() as later:
        results = run(tmp_path, plan, data, **options)
    assert first and not later and not results.missing()


def test_controls_are_trained_for_the_chosen_trial_alone(tmp_path):
    plan, seen = Plan(["pns-top2"], ONE.splits, 1), []
    setup = presets.choose(DATA, trials=3, settings={"head_steps": 20})
    [row, *_] = sweep(DATA, plan, setup, tmp_path, callback=seen.append).rows
    heads = [{tuple(line["segments"]) for line in seen if line["trial"] == t} for t in range(3)]
    assert len(heads.pop(row["trial"])) > 2 and [len(others) for others in heads] == [2, 2]
