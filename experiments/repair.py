"""Trains a ResNet-18 until it cheats, and repairs it, beside the controls.

    python experiments/repair.py --waterbirds waterbirds --ham ham10000

docs/results.md has the figures. Only DFR is given the true groups, and `--ignore domain` the sites.
"""

import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from typer import Option

import causal_jax
from causal_jax.backbones.checkpoint import CONFIG, PREPROCESSING, WEIGHTS, Checkpoint
from causal_jax.cli import options, runtime
from causal_jax.commands import auditing
from causal_jax.commands.options import Training
from causal_jax.commands.repair import lessons_for
from causal_jax.data import datasets
from causal_jax.data.datasets import halves
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import deal
from causal_jax.foreign import mending
from causal_jax.foreign.fine_tuning import fine_tuned, their_tensors
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.last_layer import Weights
from causal_jax.foreign.model import Foreign, pictures_of
from causal_jax.foreign.pixels import Overrides
from causal_jax.training.state import Batch

TRAINING, VALIDATION, TEST, EPOCHS = 1500, 500, 400, 3
"""Images. `TEST` is the most of each group."""


def sampled(data: Dataset, groups: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """The validation images come from the training split, so they are as skewed as it is."""
    order, test = np.random.default_rng(0).permutation(len(data)), data.listed(Subset.TEST)
    taught, held = data.listed(Subset.TRAIN), deal(data, 4, 0) == 0
    rows = [order[(taught & ~held)[order]][:TRAINING], order[(taught & held)[order]][:VALIDATION]]
    rows += [order[(test & (groups == group))[order]][:TEST] for group in np.unique(groups)]
    parts = np.repeat(
        [Subset.TRAIN, Subset.VALIDATION, *[Subset.TEST] * len(rows[2:])], list(map(len, rows))
    )
    taken = np.concatenate(rows)
    return dataclasses.replace(data.take(taken), parts=parts, columns={}), groups[taken]


def pixels_of(data: Dataset, model: Foreign) -> np.ndarray:
    return np.array([model.pixels.sized(pictures_of(data)(row)) for row in range(len(data))])


def cheat(train: Dataset, base: str, side: int, seed: int, folder: Path) -> Path:
    """Plain training from ImageNet's weights, saved as a Transformers folder."""
    if (folder / WEIGHTS).exists():
        return folder
    checkpoint, model = Checkpoint.find(base), open_model(base, Overrides(size=side))
    layer, images = model.to_mend(train), pixels_of(train, model)
    assert layer.body
    rng, classes = np.random.default_rng(seed), len(train.classes)
    order = np.concatenate([rng.permutation(len(train)) for _ in range(EPOCHS)])

    def batch_at(step: int) -> Batch:
        rows = order[32 * step : 32 * (step + 1)]
        return Batch(images[rows], train.labels[rows], np.zeros((32, classes), np.float32))

    start = np.zeros((classes, layer.weights.weight.shape[1] + 1), np.float32)
    body, head = fine_tuned(
        layer.body(), Weights(start[:, 1:], start[:, 0]), batch_at, len(order) // 32
    )
    last = {f"{checkpoint.last_layer}.{name}": each for name, each in head._asdict().items()}
    config = checkpoint.json(CONFIG) | {
        "id2label": dict(enumerate(train.classes)),
        "label2id": None,
    }
    mean, std = model.pixels.for_a_backbone(base)[1]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CONFIG).write_text(json.dumps(config))
    stated = {
        "image_processor_type": "ViTImageProcessor",
        "size": side,
        "image_mean": mean,
        "image_std": std,
    }
    (folder / PREPROCESSING).write_text(json.dumps(stated))
    tensors = {**checkpoint, **their_tensors(body), **last}
    safetensors.numpy.save_file(
        {k: np.array(v, order="C") for k, v in tensors.items()}, folder / WEIGHTS, {"format": "pt"}
    )
    return folder


def answers(
    data: Dataset,
    groups: np.ndarray,
    original: Path,
    seed: int,
    backbone: str | None,
    *,
    fine_tune: bool,
) -> Iterator[tuple[str, np.ndarray]]:
    """Of each method, on the test split."""
    test, model = data.take(data.listed(Subset.TEST)), open_model(original, Overrides())
    train, layer = data.take(~data.listed(Subset.TEST)), model.to_mend(data)
    rng = np.random.default_rng(seed)
    z, z_test = (layer.features(pixels_of(d, model)) for d in (train, test))
    yield "The original", layer.weights(z_test).argmax(axis=1)

    ways: dict[str, dict[str, Any]] = {"": {}}
    ways |= {" --fine-tune": {"fine_tune": True}} if fine_tune else {}
    ways |= {" --ignore domain": {"ignore": "domain"}} if data.domain_names[1:] else {}
    for at, (flags, told) in enumerate(ways.items()):
        began, name = time.monotonic(), f"`repair{flags}`"
        out = original.with_name(f"{original.name}-repair-{at}")
        done = causal_jax.repair(
            data,
            model=original,
            out=out,
            backbone=backbone,
            seed=seed,
            overwrite=True,
            then=causal_jax.write_report,
            **told,
        )
        assert done.summary.repair
        removed = done.summary.repair.removed
        print(f"{name} removed {removed} in {time.monotonic() - began:.0f} s", flush=True)
        yield name, open_model(done.model, Overrides()).logits(test).argmax(axis=1)

    setup = Training(backbone).setup_for(data)
    shown = auditing.context_of(test, data, setup, seed)
    lessons = lessons_for(removed, train, shown, model, seed, swap=False)
    drawn = lessons.all(0, rng)
    yield "Control: removal alone", mending.solved(z, drawn)(z_test).argmax(axis=1)
    for name, cells in (
        ("Control: classes balanced", train.labels),
        ("DFR (uses the true groups)", groups[~data.listed(Subset.TEST)]),
    ):
        cells = np.unique(cells, return_inverse=True)[1]
        weighed = drawn._replace(weights=1 / np.bincount(cells)[cells], offsets=0 * drawn.offsets)
        yield name, mending.solved(z, weighed)(z_test).argmax(axis=1)


def main(
    waterbirds: Annotated[Path | None, Option(help="Its folder.")] = None,
    ham: Annotated[Path | None, Option(help="HAM10000's images and table.")] = None,
    out: Annotated[Path, Option(help="For the models and reports.")] = Path("runs/repair"),
    base: Annotated[str, Option(help="The network to start from.")] = "microsoft/resnet-18",
    size: Annotated[int, Option(help="The side of its images.")] = 128,
    seeds: options.Seeds = 3,
    tuned: Annotated[int, Option(help="How many of them also get --fine-tune.")] = 3,
    backbone: options.Backbone = None,
    backend: options.Backend = "auto",
) -> None:
    tasks = {}
    if waterbirds:
        tasks["waterbirds"] = datasets.load("waterbirds", waterbirds), "place"
    if ham:
        tasks["ham10000"] = halves.ham10000(ham), "domain"
    with runtime.started(backend):
        for task, (whole, by) in tasks.items():
            data, groups = sampled(whole, np.char.add(whole.labels.astype(str), whole.column(by)))
            test, worst = data.listed(Subset.TEST), dict[str, list[float]]()
            for seed in range(seeds):
                train = data.take(data.listed(Subset.TRAIN))
                original = cheat(train, base, size, seed, out / f"{task}-{seed}")
                for name, said in answers(
                    data, groups, original, seed, backbone, fine_tune=by == "place" and seed < tuned
                ):
                    right = 100.0 * (said == data.labels[test])
                    rates = [right[groups[test] == g].mean() for g in np.unique(groups[test])]
                    print(task, seed, name, np.round(rates, 1), flush=True)
                    worst.setdefault(name, []).append(min(rates))
            print(f"\n| Worst group | {task} |\n| --- | ---: |")
            for name, found in worst.items():
                error = np.std(found) / max(1, len(found) - 1) ** 0.5
                print(f"| {name} | {np.mean(found):.1f} ± {error:.1f} |")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
