"""Writes one of each stored format. Run it once for each new version, and never over an old one.

CAUSAL_JAX_KEY='the key of the tests' PYTHONPATH=tests python tests/formats/writer.py NEW_FOLDER
"""

import contextlib
import dataclasses
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.algorithms.registry import METHODS
from causal_jax.benchmark import Plan, splits_for, sweep
from causal_jax.training import checkpoints, loop, presets

FEATURES = synthetic.features("ab", each=10, width=8)
PICTURES = synthetic.images("ab", each=5, side=16, channels=3)
SETUP = dataclasses.replace(synthetic.ON_FEATURES, widths=(4,), steps=20, evaluate_every=10)


def training(folder):
    return loop.train(METHODS["groupdro"], synthetic.sources(FEATURES), SETUP, checkpoints=folder)


def sweeping(folder):
    plan = Plan(["lda"], splits_for("ab", "leave-one-out"), seeds=1)
    return sweep(FEATURES, plan, presets.choose(FEATURES, trials=1), folder)


def clinic(folder):
    """Two labels with thresholds, and one of them adapted."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        np.savez(
            "d.npz", features=FEATURES.inputs, labels=np.eye(3, dtype=int)[FEATURES.labels, :2]
        )
        many = causal_jax.fit("d.npz", out=folder / "many", sensitivity=0.6, method="lda", trials=1)
    adapted = causal_jax.adapt(many.first, prevalence=0.1, out=folder / "adapted")
    for lock in folder.rglob(".*.lock"):
        lock.unlink()
    found = {
        name: model.predict(FEATURES.inputs)
        for name, model in (("many", many), ("adapted", adapted))
    }
    expected = {
        name: [p[1].tolist(), p.probabilities.astype(float).round(6).tolist()]
        for name, p in found.items()
    }
    (folder / "expected.json").write_text(json.dumps(expected))


def write(folder):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        backbone = write_tiny_backbone(Path("tiny-dinov2"), "dinov2")
        options = {"backbone": str(backbone), "size": 32, "trials": 1, "settings": {"segments": 2}}
        model = causal_jax.fit(
            PICTURES, out=folder / "fit", targets="b", ignore="part:0", **options
        )
    sweeping(folder / "sweep")
    clinic(folder / "clinic")

    save, loop.SAVE_SECONDS = checkpoints.save, 0
    checkpoints.save = lambda place, found: found.step == 10 and save(place, found)
    run = training(folder / "checkpoints")
    for marker in folder.rglob("commit_success.txt"):  # Orbax notes the absolute path there.
        marker.write_text("")
    for lock in folder.rglob(".*.lock"):
        lock.unlink()
    expected = {
        "probabilities": model.predict(PICTURES.inputs).probabilities,
        "unfamiliar": model.predict(PICTURES.inputs, trust=True).unfamiliar,
        "logits": run.last.network(FEATURES.inputs),
    }
    rounded = {name: np.asarray(a, float).round(6).tolist() for name, a in expected.items()}
    (folder / "expected.json").write_text(json.dumps(rounded))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]).absolute())
