"""No command loses a file, and repeating one always goes on."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax.benchmark import Plan, Results, splits_for, sweep
from causal_jax.commands import stages
from causal_jax.errors import DataWarning, InputError
from causal_jax.training import loop, presets

DATA = synthetic.features()
FIT = "fit data.npz --out run --method lda --trials 1"
SCORE = "score data.npz --out run --segments 4"
SWEEP = "sweep data.npz --out run --methods lda --seeds 1 --trials 1"
OWN_METHOD = """
from causal_jax.algorithms import GradientMethod

class Mine(GradientMethod):
    def loss(self, model, batch, key):
        return {{"all": scale() * super().loss(model, batch, key)["cross-entropy"]}}

def scale():
    return {}
"""


def put(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def contents(folder="run"):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def sweeping(out, data=DATA, methods=("lda",), **options):
    plan = Plan(methods, splits_for(data.domain_names, "leave-one-out", targets=["d"]), seeds=1)
    return sweep(data, plan, presets.choose(data, **{"trials": 1, "steps": 100} | options), out)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *((f"{FIT} --overwrite", name) for name in ("summary.json", "report.html", "scores.npz")),
        *((f"{FIT} --overwrite", name) for name in ("model.safetensors", "figures")),
        (f"{SCORE} --overwrite", "figures/ranking.svg"),
        *((SWEEP, name) for name in ("sweep.json", "tables.md", "results.jsonl", "report.html")),
        ("demo --out run", "summary.json"),
    ],
)
def test_a_users_file_in_the_way_stops_the_run_before_it_starts(command, monkeypatch, line, name):
    monkeypatch.delattr(stages, "features")
    mine = put(f"run/{name}", '{"accuracy": 1}')
    assert "causal-jax did not write" in command(line)[0]
    assert contents() == {mine: b'{"accuracy": 1}'}


def test_a_users_other_files_outlast_a_run_and_ours_do_not(command, monkeypatch):
    names = ["epoch_90.pt", "100/weights.bin", "0123456789abcdef/7/notes.txt"]
    mine = {put(f"run/checkpoints/{name}"): b"mine" for name in names}
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    assert command("fit data.npz --out run --method erm --trials 1 --steps 100")[0] == 0
    assert contents("run/checkpoints") == mine


def test_the_report_command_spares_a_users_page(command):
    causal_jax.fit(DATA, method="lda", out="run")
    put("run/report.html")
    assert "did not write" in command("report run")[0]


@pytest.mark.parametrize(
    ("first", "second"), [(SCORE, FIT), (FIT, FIT), (FIT, SWEEP), (SWEEP, f"{FIT} --overwrite")]
)
def test_finished_work_is_not_replaced_unasked(command, first, second):
    assert command(first)[0] == 0
    before = contents()
    assert "choose another" in command(second)[0]
    assert contents() == before


@pytest.mark.parametrize("flag", ["", " --overwrite"])
def test_a_fit_stopped_in_its_report_draws_it_and_fits_nothing(command, monkeypatch, flag):
    def interrupt(folder, **_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(causal_jax, "write_report", interrupt, raising=False)
        assert command(FIT + flag)[0] == 130
    monkeypatch.delattr(stages, "fit")
    assert "--overwrite" in command(f"{FIT} --seed 1")[0]
    assert command(FIT + flag)[0] == 0
    assert Path("run/report.html").exists()


def test_finished_folds_are_kept_for_the_same_request_alone(tmp_path, monkeypatch):
    whole, fit, fitted = causal_jax.fit(DATA, method="lda").summary["unseen"], stages.fit, []

    def stop_at_the_third(*arguments):
        fitted.append(arguments[1].sources.train.domain_names)
        return 1 / 0 if len(fitted) in (3, 6) else fit(*arguments)

    monkeypatch.setattr(stages, "fit", stop_at_the_third)
    for seed in (0, 1):
        with pytest.raises(ZeroDivisionError):
            causal_jax.fit(DATA, method="lda", out=tmp_path, seed=seed)
    assert causal_jax.fit(DATA, method="lda", out=tmp_path).summary["unseen"] == whole
    assert ["".join(names) for names in fitted[6:]] == ["abd", "abc", "abcd"]
    assert not (tmp_path / "checkpoints").exists()


def test_a_sweep_holds_the_checkpoints_of_one_job_at_a_time(tmp_path, monkeypatch):
    add, held = Results.add, []

    def count(*arguments, **options):
        held.append(len(list(tmp_path.rglob("progress.json"))))
        add(*arguments, **options)

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr(Results, "add", count)
    sweeping(tmp_path, methods=["erm", "erm-linear", "lda"])
    assert held == [1, 1, 0]
    assert not (tmp_path / "checkpoints").exists()


def test_a_sweep_with_other_groups_is_refused(tmp_path):
    sweeping(tmp_path, dataclasses.replace(DATA, groups=np.arange(len(DATA)) // 2))
    with pytest.raises(InputError, match="the data differs"):
        sweeping(tmp_path, dataclasses.replace(DATA, groups=np.arange(len(DATA)) // 3))


def test_a_method_whose_code_changed_runs_again_and_its_old_rows_are_kept_apart(tmp_path):
    file, out = put(tmp_path / "mine.py", OWN_METHOD.format(1)), tmp_path / "out"
    methods = ["lda", f"{file}:Mine"]
    before = sweeping(out, methods=methods)
    assert sweeping(out, methods=methods).jobs == before.jobs
    put(file, OWN_METHOD.format(0))
    with pytest.warns(DataWarning, match="Mine has changed"):
        after = sweeping(out, methods=methods)
    assert after.rows[0] == before.rows[0]
    assert after.rows[1]["accuracy"] < before.rows[1]["accuracy"] - 0.2
    assert len(list(out.glob("runs/outdated/*.json"))) == 1


def test_rows_of_an_older_version_are_never_mixed_in(tmp_path, monkeypatch):
    sweeping(tmp_path)
    [(old, content)] = contents(tmp_path / "runs").items()
    monkeypatch.setattr(type(causal_jax.algorithms.registry.find("lda")), "version", 2)
    with pytest.warns(DataWarning, match="lda has changed"):
        sweeping(tmp_path)
    old.write_bytes(content)
    with pytest.warns(DataWarning, match="another version"):
        assert Results.load(tmp_path).rows == []


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    causal_jax.fit(DATA, method="lda", targets="d").save("~/model")
    causal_jax.score(DATA, segments=4).save("~/scores.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "scores.npz"]
    assert causal_jax.pns.Scores.load("~/scores.npz").sf.shape == (4, 4)
