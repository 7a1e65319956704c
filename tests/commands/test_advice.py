"""Every command that a report prints runs as it stands, and means what the report meant."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import safetensors.numpy
import synthetic
from scipy.special import expit
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.training import presets

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def followed(command, line):
    """The summary of the line's own run, and that of each command which it prints."""
    code, shown = command(f"{line} --out run")
    assert code == 0
    printed = re.findall(r"causal-jax (fit .*)", shown)
    assert [command(each)[0] for each in printed] == [0] * len(printed) != []
    folders = ["run", *(each.split()[-1] for each in printed)]
    return [json.loads(Path(folder, "summary.json").read_text()) for folder in folders]


@pytest.mark.parametrize(
    "line",
    [
        "fit cued.npz --trials 1 --seed 3 --method erm-balanced",
        "fit cued.npz --method lda",
        "score cued.npz --segments 2 --seed 3",
        "audit cued.npz --predictions answers.csv --seed 3",
    ],
)
def test_a_trait_keeps_its_number_in_the_next_command(command, line):
    data = synthetic.cued((0.9,), each=700, seed=1)
    synthetic.write_features(Path("cued.npz"), data)
    chances = expit(data.inputs[:, :2] @ [1, 0.3])
    rows = (f"{row},{1 - p},{p}\n" for row, p in enumerate(chances))
    Path("answers.csv").write_text("path,cat,dog\n" + "".join(rows))
    first, second = followed(command, line)
    assert [(s["name"], s["removed"]) for s in second["shortcuts"]] == [("trait:0", True)]
    gaps = ([trait["gap"] for trait in summary["traits"]] for summary in (first, second))
    np.testing.assert_allclose(next(gaps)[0], next(gaps)[0], rtol=0.05)


def test_a_part_is_the_same_in_an_audit_and_in_a_fit(command):
    data = synthetic.scenes((0.8,), each=60)
    files = sorted(synthetic.write_folder(Path("d"), data).rglob("*.png"), key=lambda f: f.name)
    said = np.array(data.classes)[(data.columns["ground"] == "water").astype(int)]
    rows = (f"{file},{answer}\n" for file, answer in zip(files, said, strict=True))
    Path("answers.csv").write_text("path,label\n" + "".join(rows))
    write_tiny_backbone(Path("tiny"), "dinov2", patch_size=32, image_size=224)
    for line in ("audit d --predictions answers.csv", "fit d --trials 1"):
        assert command(f"{line} --backbone tiny --out {line[:3]}")[0] == 0
    audit, fit = (
        parts_by_name(pyarrow.parquet.read_table(f"{n}/examples.parquet")) for n in ("aud", "fit")
    )
    assert audit == {name: fit[name] for name in audit}


def parts_by_name(table):
    return dict(zip(table["name"].to_pylist(), table["parts"].to_pylist(), strict=True))


def test_parts_come_from_the_general_backbone_if_the_users_was_fine_tuned(tmp_path, monkeypatch):
    general = write_tiny_backbone(tmp_path / "general", "dinov2")
    own = write_tiny_backbone(tmp_path / "own", "resnet")
    weights = safetensors.numpy.load_file(own / "model.safetensors")
    weights["fc.weight"] = np.zeros((2, 4), np.float32)
    safetensors.numpy.save_file(weights, own / "model.safetensors")
    monkeypatch.setattr(presets, "DEFAULT_BACKBONE", str(general))
    data, options = synthetic.scenes(each=40), {"size": 48, "trials": 1, "ignore": "background"}
    ours, theirs = (causal_jax.fit(data, backbone=str(b), **options) for b in (general, own))
    assert parts_by_name(ours.to_arrow()) == parts_by_name(theirs.to_arrow())
    theirs.save(tmp_path / "saved")
    assert len(causal_jax.load(tmp_path / "saved").predict(data.inputs[:3]).labels) == 3
