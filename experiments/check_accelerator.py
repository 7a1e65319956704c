"""Checks that this machine's accelerator gives the CPU's answers, and times it.

    python experiments/check_accelerator.py --backend=gpu

It needs no network and no data. The CPU's answers come from a second process. A difference is the
largest gap between two answers, over the largest value in the CPU's. It fails if one is past its
limit. Please send us the table, whichever way it goes.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import optax
from flax import nnx
from tabulate import tabulate
from typer import Option

from causal_jax import Dataset, Head, ace, pns
from causal_jax._internal.provenance import provenance
from causal_jax.algorithms.contrastive import CACEND
from causal_jax.algorithms.erm import ERM
from causal_jax.backbones.backbone import Backbone, BackboneConfig
from causal_jax.backbones.extraction import extract_features
from causal_jax.cli import options, runtime
from causal_jax.data.splits import Sources, split_sources
from causal_jax.errors import CausalJaxError
from causal_jax.models.weights import named_weights, with_weights
from causal_jax.training import loop
from causal_jax.training.fitted import Fitted
from causal_jax.training.setup import Setup

STEPS = 20
LAYOUTS: dict[str, dict[str, Any]] = {
    "vit": {
        "patch": 8,
        "width": 64,
        "hidden": 128,
        "depth": 2,
        "heads": 2,
        "epsilon": 1e-6,
        "scaled": True,
    },
    "resnet": {"stem": 16, "widths": (32, 64), "depths": (1, 1), "bottleneck": True},
}


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def scores() -> np.ndarray:
    z, head = normal(2048, 256), Head(normal(256, 7), normal(7))
    labels = (z.astype(float) @ head.kernel + head.bias).argmax(axis=1)
    found = pns.estimate(jax.random.key(0), head, z, labels, np.arange(2048) % 2, segments=8)
    return np.stack([found.sf, found.nc, found.pns])


def effects() -> np.ndarray:
    z, first, second = normal(96, 64), normal(64, 32), normal(32, 7)

    def head(z: jax.Array) -> jax.Array:
        return jax.nn.tanh(z @ first / 8) @ second

    return np.asarray(ace.vectors(jax.random.key(0), head, z, center=z.mean(axis=0)))


def backbone(family: str) -> Backbone:
    """Of 64 pixels. The transformer has 65 tokens: an odd number, as DINOv2's 257 is."""
    config = BackboneConfig(family, 64, (0.5,) * 3, (0.5,) * 3, tuple(LAYOUTS[family].items()))
    blank = config.build(nnx.Rngs(0))
    # A device's own random numbers may differ in their last bits.
    weights = {
        name: normal(*w.shape) / np.sqrt(w[..., 0].size) if w.ndim > 1 else w
        for name, w in named_weights(blank).items()
    }
    return with_weights(blank, weights)


def features(precision: str) -> np.ndarray:
    images = (255 * abs(normal(32, 64, 64, 3)).clip(0, 1)).astype(np.uint8)
    options: Any = {"precision": precision, "cache": False}
    return np.hstack([extract_features(backbone(name), images, **options) for name in LAYOUTS])


def sources() -> Sources:
    images = (128 + 40 * normal(120, 16, 16, 3)).clip(0, 255).astype(np.uint8)
    data = Dataset.from_arrays(images, np.arange(120) % 3, np.arange(120) % 2)
    return split_sources(data, data.domain_names, 0)


def training(steps: int, **more: Any) -> Fitted:
    setup = Setup("convnet", (16, 32), (2, 2), batch_size=8, evaluate_every=10, augment=True)
    return loop.train(CACEND(), sources(), dataclasses.replace(setup, steps=steps), **more)


class Descent(ERM):
    """Plain descent, whose steps show the gradients themselves."""

    def optimiser(self, rate: Any) -> optax.GradientTransformation:
        return optax.sgd(rate)


def transformer(precision: str) -> np.ndarray:
    """How three steps of fine-tuning move the weights of its attention."""
    start = backbone("vit")
    setup = Setup("backbone", backbone=start, steps=3, batch_size=8, precision=precision)
    tuned = loop.train(Descent(), sources(), setup).last.network.encoder.body
    before, after = named_weights(start), named_weights(tuned)
    return np.stack([after[n] - before[n] for n in before if ".to_" in n and "kernel" in n])


def losses(run: Fitted) -> np.ndarray:
    return np.array([run.history[-1]["loss"], *run.history[-1]["terms"].values()])


def resumed() -> np.ndarray:
    """The CPU's answer is that of a run left alone."""
    checks: list[object] = []

    def stop_at_the_second(network: object) -> dict[str, Any]:
        checks.append(network)
        if len(checks) == 2:
            raise InterruptedError
        return {}

    loop.SAVE_SECONDS = 0
    with tempfile.TemporaryDirectory() as folder:
        try:
            training(STEPS, checkpoints=Path(folder), observer=stop_at_the_second)
        except InterruptedError:
            run = training(STEPS, checkpoints=Path(folder), observer=stop_at_the_second)
    if len(checks) != 3:
        raise CausalJaxError("the run started afresh, and did not resume from its checkpoint")
    return losses(run)


Check = Callable[[], np.ndarray]
CHECKS: dict[str, tuple[Check, Check | None, float]] = {
    "pns": (scores, None, 1e-3),
    "ace": (effects, None, 1e-3),
    "backbone": (lambda: features("float32"), None, 1e-4),
    "backbone-bfloat16": (lambda: features("bfloat16"), lambda: features("float32"), 3e-2),
    "step": (lambda: losses(training(1)), None, 5e-3),
    "transformer-bfloat16": (lambda: transformer("bfloat16"), lambda: transformer("float32"), 5e-2),
    "resume": (resumed, lambda: losses(training(STEPS)), 3e-2),
}
"""What to run here, what to run on the CPU if that differs, and the limit."""


def on_the_cpu() -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "answers.npz")
        line = [sys.executable, __file__, "--backend=cpu", f"--save={file}"]
        subprocess.run(line, check=True, env=os.environ | {"JAX_PLATFORMS": "cpu"})
        with np.load(file) as answers:
            return dict(answers)


def compare(expected: dict[str, np.ndarray]) -> dict[str, dict[str, float]]:
    found = {}
    for name, (check, _, limit) in CHECKS.items():
        started = time.perf_counter()
        gap = abs(check() - expected[name]).max() / abs(expected[name]).max()
        seconds = round(time.perf_counter() - started, 2)
        found[name] = {
            "difference": float(np.nan_to_num(gap, nan=1e9)),
            "limit": limit,
            "seconds": seconds,
        }
    return found


def main(
    backend: options.Backend = "auto",
    as_json: options.Json = False,
    save: Annotated[Path | None, Option(hidden=True)] = None,
    distributed: options.Distributed = None,
) -> None:
    with runtime.started(backend, distributed):
        if save:
            answers: Any = {name: (plain or check)() for name, (check, plain, _) in CHECKS.items()}
            np.savez(save, **answers)
            return
        found, machine = compare(on_the_cpu()), provenance()
    failed = [name for name, row in found.items() if row["difference"] > row["limit"]]
    rows = [
        [name, *(f"{value:.3g}" for value in row.values()), "FAILED" if name in failed else "ok"]
        for name, row in found.items()
    ]
    title = f"{len(machine['devices'])} × {machine['devices'][0]}, against the CPU"
    notes = ["Seconds include compilation.", f"{machine['machine']}; {machine['versions']}"]
    notes += ["No accelerator was used, so most rows compare the CPU with itself."] * (
        machine["backend"] == "cpu"
    )
    table = tabulate(rows, ["Check", "Difference", "Limit", "Seconds", ""], disable_numparse=True)
    print(json.dumps(found, indent=1) if as_json else "\n".join([title, "", table, *notes]))
    if failed:
        raise CausalJaxError(f"past their limits: {', '.join(failed)}; please send us this output")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
