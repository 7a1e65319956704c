"""Work for other processes: `python worker.py JOB FOLDER [ARGUMENT]`."""

import dataclasses
import faulthandler
import json
import os
import signal
import sys
from pathlib import Path

import jax
import numpy as np
import synthetic

from causal_jax import ace, pns
from causal_jax.algorithms.registry import METHODS
from causal_jax.algorithms.segment_pns.generative import TwoViews
from causal_jax.backbones import cache, extraction
from causal_jax.backbones.hub import load_backbone
from causal_jax.benchmark import Plan, Results, splits_for, sweep
from causal_jax.cli import runtime
from causal_jax.data import streaming
from causal_jax.data.images import Images
from causal_jax.head import Head
from causal_jax.models.weights import weights_digest
from causal_jax.training import checkpoints, loop, presets

# Three sources of five: neither the batch nor the 69 scored examples divide by the devices.
FEATURES = synthetic.features("abc", each=23, noise=2)
SHORT = dataclasses.replace(synthetic.ON_FEATURES, steps=30, batch_size=5, evaluate_every=10)
STAGE_ONE = dataclasses.replace(synthetic.ON_IMAGES, steps=30, batch_size=5, evaluate_every=10)


def losses(run):
    return [sum(check["terms"].values()) for check in run.history]


def extract(folder):
    files = sorted((folder / "photos").rglob("*.png"))
    return extraction.extract_features(load_backbone(folder / "backbone", size=32), Images(files))


def stage_one(folder, steps=STAGE_ONE.steps):
    sources = synthetic.sources(synthetic.images("abc"))
    setup = dataclasses.replace(STAGE_ONE, steps=steps, evaluate_every=steps // 3)
    return loop.train(TwoViews(), sources, setup, checkpoints=folder)


def training(folder, name="mixup"):
    return loop.train(METHODS[name], synthetic.sources(FEATURES), SHORT, checkpoints=folder)


def sweeping(folder):
    plan = Plan(["lda"], splits_for("abc", "leave-one-out"), seeds=1)
    return sweep(FEATURES, plan, presets.choose(FEATURES, trials=1), folder).rows


RESUMABLE = {
    "extraction": (cache.Shards, "add", lambda folder: extract(folder).tolist()),
    "stage-one": (checkpoints, "save", lambda folder: weights_digest(stage_one(folder).last)),
    "training": (checkpoints, "save", lambda folder: weights_digest(training(folder).last)),
    "sweep": (Results, "add", sweeping),
}
"""For each kind of work: the function that saves its progress, and the work itself."""


def save_often(set_attribute=setattr):
    set_attribute(loop, "SAVE_SECONDS", 0)
    set_attribute(extraction, "SHARD_SECONDS", 0)
    set_attribute(streaming, "batch_size_for", lambda shape: 8)


def killed(folder, kind):
    """Does the work, and dies without warning once it has saved twice."""
    owner, name, work = RESUMABLE[kind]
    save, saves = getattr(owner, name), []

    def save_and_die(*arguments, **options):
        saves.append(save(*arguments, **options))
        if len(saves) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    save_often()
    setattr(owner, name, save_and_die)
    work(folder)


def everything(folder, own):
    """A figure from each part of the package that uses all devices."""
    rng, key = np.random.default_rng(0), jax.random.key(0)
    head = Head(rng.normal(size=(16, 3)).astype("f4"), np.zeros(3, "f4"), jax.nn.relu)
    z, labels, domains = FEATURES.inputs[::3], FEATURES.labels[::3], FEATURES.domains[::3]
    scores = pns.estimate(key, head, z, labels, domains, segments=4, draws=8)
    return {name: losses(training(None, name)) for name in ("irm", "coral", "mmd", "cace-d")} | {
        "scores": np.array([scores.sf, scores.nc, scores.pns]).tolist(),
        "effects": np.asarray(ace.vectors(key, head, z, center=z.mean(0))).tolist(),
        "stage one": losses(stage_one(None, steps=6)),
        "resumed": losses(training(own / "checkpoints")),
        "sweep": [row["accuracy"] for row in sweeping(own / "sweep")],
        "features": extract(folder).tolist(),
    }


def report(folder, distributed=None):
    """Prints `everything`, with the devices it ran on and the image files that this host read."""
    read, read_bytes = set(), Path.read_bytes
    Path.read_bytes = lambda path: read.add(path) or read_bytes(path)
    streaming.batch_size_for = lambda shape: 8
    with runtime.started("cpu", distributed):
        found = everything(folder.parent, folder)
        about = {
            "devices": jax.device_count(),
            "read": [p.name for p in read if p.suffix == ".png"],
        }
        print("\n" + json.dumps(found | about))


def generative(folder, distributed):
    """Prints the losses of Stage I, whose step exchanges many arrays between the hosts."""
    with runtime.started("cpu", distributed):
        print("\n" + json.dumps(losses(stage_one(None, steps=6))))


def abandoned(folder, distributed):
    """Trains for ever, but the second host dies at the first check."""

    def die(network):
        if jax.process_index() == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    with runtime.started("cpu", distributed):
        endless = dataclasses.replace(SHORT, steps=10**8)
        loop.train(METHODS["erm"], synthetic.sources(FEATURES), endless, observer=die)


def untouched(folder):
    """Prints the JAX settings that using the library changed."""
    before = dict(jax.config.values)
    training(folder), sweeping(folder / "sweep")
    print(json.dumps([name for name, value in before.items() if jax.config.values[name] != value]))


if __name__ == "__main__":
    jax.config.update("jax_disable_most_optimizations", True)
    faulthandler.dump_traceback_later(180, exit=True)  # Shows where a host hangs.
    job, folder, *rest = sys.argv[1:]
    globals()[job](Path(folder), *rest)
