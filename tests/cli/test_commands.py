import csv
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

from causal_jax.commands import demo


def rows(folder):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


def test_inspect_counts_by_domain_and_class(command):
    synthetic.write_folder(Path("photos"), synthetic.images(each=2))
    Path("photos/a/cat/cut.jpg").write_bytes(b"\xff\xd8")
    found = json.loads(command("inspect photos --json")[1])
    assert found["counts"] == {
        "a": {"cat": 3, "dog": 2, "owl": 2},
        "b": {"cat": 2, "dog": 2, "owl": 2},
    }
    assert "cut.jpg" in command("inspect photos")[1]


def test_fit_predict_and_report(command):
    code, shown = command("fit data.npz --out run --targets c,d --trials 1 --set keep=2")
    assert code == 0
    assert "unseen domains" in shown and "kept 2 of 8" in Path("run/report.html").read_text("utf-8")
    assert command("predict run data.npz --out found.csv")[0] == 0
    with Path("found.csv").open(newline="") as file:
        found = list(csv.DictReader(file))
    assert list(found[0]) == ["path", "label", "confidence"]
    assert [row["label"] for row in found[:90:30]] == ["cat", "dog", "owl"]
    assert command("predict run data.npz --out found.csv")[0] == 0
    assert "use data.csv" in command("predict run data.npz --out data.npz --overwrite")[0]
    Path("run/report.html").unlink()
    assert command("report run")[1] == shown
    assert Path("run/report.html").exists()


def test_score_prints_the_ranking(command):
    code, shown = command("score data.npz --out scores --segments 4")
    assert code == 0
    assert "lower is better" in shown
    assert Path("scores/scores.npz").exists()


def test_the_2to2_script_takes_any_four_domains(command):
    code, shown = command("pacs_2to2.py --data data.npz --methods lda --seeds 2 --out out")
    assert code == 0
    assert "A+B→C+D" in shown
    assert len(rows("out")) == 6 * 2 * 2
    assert all(Path("out", f"tables.{suffix}").exists() for suffix in ("md", "tex", "csv"))


def test_the_paper_preset_fine_tunes_the_backbone(command):
    synthetic.write_folder(Path("photos"), synthetic.images("abcd", each=3, side=32, channels=3))
    write_tiny_backbone(Path("tiny"), "resnet")
    flags = "--backbone tiny --size 32 --steps 2 --batch-size 2 --trials 1 --seeds 1 --sources a,b"
    code, shown = command(
        f"pacs_2to2.py --data photos --preset paper --methods erm,pns {flags} --out out"
    )
    assert code == 0
    assert "tiny, fine-tuned" in shown
    assert {row["settings"]["learning_rate"] for row in rows("out")} == {5e-5}


def test_leave_one_out_reports_the_oracle_apart(command):
    code, shown = command("leave_one_out.py --data data.npz --methods lda --seeds 1 --out out")
    assert code == 0
    assert shown.index("source validation") < shown.index("ORACLE")


def test_a_sweep_with_failed_runs_prints_its_table_and_then_fails(command):
    code, shown = command(
        "sweep data.npz --methods lda,pns-paper --set segments=7 --targets a --seeds 1"
    )
    assert "1 runs failed" in code
    assert "Missing: pns-paper on b+c+d seed 0 (segments=7" in shown
    assert len(rows("runs/sweep")) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere --out run", "nowhere"),
        ("fit data.npz --out run --set keep", "has no value"),
        ("fit data.npz --out data.npz/run", "can't write"),
        ("fit data.npz --out run --backend npu", "unknown backend"),
        ("fit data.npz --out run --distributed 2", "HOST:1234,2,0"),
        ("predict . data.npz", "no model"),
        ("score data.npz --out run --segments 7", "does not divide"),
        ("report .", "no results"),
        ("sweep", "no data"),
        ("sweep data.npz --shard 2/2", "numbered from 0"),
        ("sweep data.npz --methods irn", "did you mean 'irm'"),
        ("sweep data.npz --preset gpu", "unknown preset"),
    ],
)
def test_a_mistake_is_one_message(command, line, message):
    code, shown = command(line)
    assert code.startswith("error: ")
    assert message in code
    assert shown == ""


@pytest.mark.parametrize(("backend", "fix"), [("gpu", "[cuda]"), ("tpu", "requirements-tpu.txt")])
def test_a_missing_backend_says_what_to_install(command, backend, fix):
    if jax.default_backend() != "cpu" or importlib.util.find_spec("libtpu"):
        pytest.skip("this machine has an accelerator")
    assert fix in command(f"pacs_2to2.py --backend={backend}")[0]


def test_help_loads_no_numerical_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "causal_jax", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"jax", "numpy", "matplotlib"}


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    data = synthetic.features("ab", classes=("cat", "çöl"))
    line = [
        sys.executable,
        "-m",
        "causal_jax",
        "inspect",
        synthetic.write_features(tmp_path / "z.npz", data),
    ]
    shown = subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"\xe7\xf6l" in shown


def test_the_shortcut_demo_draws_its_data_and_removes_what_it_finds(command, monkeypatch):
    fit, asked = demo.fit, []
    monkeypatch.setattr(demo.beetles, "SPLITS", {"train": (200, 0.94), "test": (20, 0.5)})
    monkeypatch.setattr(demo, "fit", lambda *a, **k: asked.append(k) or fit(*a, size=48, **k))
    write_tiny_backbone(Path("tiny"), "dinov2")
    code, shown = command("demo --shortcut --backbone tiny --out run")
    assert code == 0
    assert "The background [background]. With it swapped, accuracy went from" in shown
    summary = json.loads(Path("run/summary.json").read_text())
    assert (
        [s["name"] for s in summary["shortcuts"] if s["asked"]]
        == [asked[1]["ignore"]]
        == ["background"]
    )
    assert "is for the plain demo" in command("demo --shortcut --steps 5")[0]
