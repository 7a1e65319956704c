"""Two labels an image: a square's tint, which the ground goes with, and the ground itself."""

import csv
import dataclasses
import json
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import synthetic
from PIL import Image
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones import extraction
from causal_jax.errors import InputError
from causal_jax.report import verdicts
from causal_jax.results.result import read_summary

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def ward(seed, usual=0.9):
    """A drain goes with a collapse, and is far easier to see. Some collapses are unknown."""
    data = synthetic.cued((usual,), each=400, seed=seed)
    known = np.where(np.arange(len(data)) % 10, data.labels, -1)
    labels = np.column_stack([known, data.columns["cue"].astype(int), np.zeros(len(data), int)])
    names = np.array(["Collapse", "Drain", "Never"])
    np.savez(f"{seed}.npz", features=data.inputs, labels=labels, label_names=names)
    return data


def test_each_label_has_its_own_verdict_and_the_others_are_its_suspects(command):
    ward(0), (fair := ward(1, 0.5))
    code, shown = command("fit 0.npz --out run --sensitivity 0.8")
    assert not code and "column:Drain" in shown and "Never was skipped" in shown
    assert json.loads(Path("run/summary.json").read_text())["verdict"] == "shortcut"
    assert 'href="labels/collapse/report.html"' in Path("run/report.html").read_text()
    own = read_summary(Path("run/labels/collapse"))[0]
    assert len(causal_jax.load("run/labels/collapse").seen.groups) == 720

    words = shlex.split(verdicts.next_step(own, "run").command)
    assert "Collapse=column:Drain" in words and not command(" ".join(words[1:]))[0]
    before, after = (causal_jax.evaluate(run, "1.npz") for run in ("run", "run-round-2"))
    assert after["Collapse"].accuracy > before["Collapse"].accuracy + 0.03
    assert after["Drain"].accuracy == before["Drain"].accuracy
    assert causal_jax.evaluate("run/labels/collapse", "0.npz").left_out == {"identical": 576}

    assert not command("predict run 1.npz")[0]
    rows = list(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    said = np.array(["Collapse" in row["labels"].split("|") for row in rows])
    known = np.arange(len(fair)) % 10 > 0
    assert (said == fair.labels)[known].mean() == pytest.approx(before["Collapse"].accuracy)
    audited = causal_jax.audit("1.npz", predictions="predictions.csv", out="audit")
    assert audited.labels[0].shortcuts[0] == "column:Drain"


def test_inspect_counts_each_label_and_names_those_that_will_be_skipped(command):
    data = ward(0)
    known, drains = np.arange(len(data)) % 10 > 0, (data.columns["cue"].astype(int) == 1).sum()
    code, shown = command("inspect 0.npz")
    assert not code and "one class" not in shown and "Never will be skipped" in shown
    assert f"{data.labels[known].sum()} of 720" in shown and f"{drains} of 800" in shown


def test_the_backbone_runs_once_and_is_saved_and_exported_once(tmp_path, monkeypatch):
    tiny = write_tiny_backbone(tmp_path / "tiny", "dinov2", patch_size=32, image_size=224)
    data, rows, seen = synthetic.scenes(each=40), ["path,tint,water,odd"], []
    for n, image in enumerate(data.inputs):
        Image.fromarray(image).save(tmp_path / f"{n}.png")
        rows.append(f"{n}.png,{data.labels[n]},{int(data.columns['ground'][n] == 'water')},0")
    (table := tmp_path / "labels.csv").write_text("\n".join(rows))
    inner = extraction.map_batches

    def counted(function, images, rows):
        """Altered images are no files."""
        seen.append(sum(isinstance(file, Path) for file in getattr(images, "files", ())))
        return inner(function, images, rows)

    monkeypatch.setattr(extraction, "map_batches", counted)
    told = {"backbone": str(tiny), "columns": {"labels": "tint,water"}}
    fitted = causal_jax.fit(table, out=tmp_path / "run", ignore="tint=background", **told)
    assert sum(seen) == len(data)
    backbone = fitted.labels["water"].backbone  # Its digest was kept for that fit alone.
    before, backbone.config = backbone.fingerprint(), dataclasses.replace(backbone.config, size=1)
    assert backbone.fingerprint() != before
    backbone.config = dataclasses.replace(backbone.config, size=224)

    model, images = causal_jax.load(tmp_path / "run"), data.inputs[::8]
    alone = np.column_stack([m.predict(images).probabilities[:, 1] for m in fitted.labels.values()])
    np.testing.assert_allclose(model.predict(images).probabilities, alone, atol=1e-3)
    assert model.labels["tint"].backbone.base is model.labels["water"].backbone
    causal_jax.export(model, out=tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == ["tint", "water"]

    def by_the_ground(x):
        seen.extend(image.tobytes() for image in x)
        return np.outer(np.where(x[:, 0, 0, 2] > 100, 4.0, -4.0), [1, 1])

    seen.clear()
    found = causal_jax.audit(table, model=by_the_ground, size=48, **told | {"backbone": "none"})
    asked = [seen.count(image.tobytes()) for image in data.inputs]
    assert np.median(asked) == 1 and found.labels[1].name == "water"


def test_what_would_mean_something_else_for_each_label_or_mix_two_runs_is_refused(command):
    ward(0)
    with pytest.raises(InputError, match="--ignore Collapse=trait:0"):
        causal_jax.fit("0.npz", ignore="trait:0")
    causal_jax.score("data.npz", out="scored")
    with pytest.raises(InputError, match="another run"):
        causal_jax.fit("0.npz", method="erm-balanced").save("scored")


def test_a_label_that_was_skipped_is_not_clear_and_fails_the_release_check(command):
    rng = np.random.default_rng(0)
    has = rng.random((4000, 2)) < 0.5
    np.savez("data.npz", features=rng.normal(size=(4000, 4)), labels=has, label_names=["A", "B"])
    p = np.where(has ^ (rng.random(has.shape) < 0.03), 0.9, 0.1) + rng.uniform(0, 0.05, has.shape)
    for name, second in (("good", p[:, 1]), ("broken", 1 - p[:, 1])):
        lines = (f"{row},{a},{b}\n" for row, (a, b) in enumerate(zip(p[:, 0], second, strict=True)))
        Path(f"{name}.csv").write_text("path,p_A,p_B\n" + "".join(lines))
    line = "audit data.npz --predictions {0}.csv --out {0} --fail-on shortcut"
    assert [command(line.format(name))[0] for name in ("good", "broken")] == [0, 3]
    assert [read_summary(Path(name))[0].verdict for name in ("good", "broken")] == [
        "clear",
        "unclear",
    ]


def test_a_mistyped_flag_for_one_label_stops_the_fit(command):
    ward(0)
    with pytest.raises(InputError, match="Drian"):
        causal_jax.fit("0.npz", ignore="Collapse=column:Drian")


def test_a_run_is_replaced_whole_or_not_at_all_and_a_stopped_one_goes_on(command, monkeypatch):
    def contents():
        return {p: p.read_bytes() for p in Path("run").rglob("[!.]*.*") if ".causal" not in str(p)}

    def stop(*_):
        raise KeyboardInterrupt

    data = ward(0)
    with pytest.raises(KeyboardInterrupt):
        causal_jax.fit("0.npz", trials=1, out="run", then=stop)
    assert not command("fit 0.npz --trials 1 --out run")[0]
    with pytest.raises(InputError, match="replace the original"):
        causal_jax.adapt("run/labels/drain", prevalence=0.1, out="run", overwrite=True)

    labels, before = np.c_[data.labels, data.inputs[:, 2] > 0], contents()
    np.savez("new.npz", features=data.inputs, labels=labels, label_names=["Collapse", "Mass"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(causal_jax.ManyLabels, "write", stop)
        causal_jax.fit("new.npz", trials=1, out="run", overwrite=True)
    assert contents() == before
    causal_jax.fit("new.npz", trials=1, out="run", overwrite=True)
    assert sorted(path.name for path in Path("run/labels").iterdir()) == ["collapse", "mass"]
