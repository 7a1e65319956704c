"""Trains a ResNet in PyTorch until it cheats, and audits and repairs it, beside the controls.

    python experiments/repair.py --waterbirds waterbirds --ham ham10000
    python experiments/repair.py --suite DATA --task "tulip, word"

docs/results.md has the figures. Only DFR is given the true groups, and `--ignore domain` the sites.
It needs the `torch` extra.
"""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from common import halves
from sklearn.linear_model import LogisticRegressionCV
from suite import tasks as suite
from typer import Option

import causal_jax
from causal_jax.backbones.checkpoint import WEIGHTS, Checkpoint
from causal_jax.backbones.pixels import Pixels
from causal_jax.backbones.runtimes import imported, torch_device
from causal_jax.cli import options, runtime
from causal_jax.data import datasets
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset, Subset
from causal_jax.data.splits import deal
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.model import pictures_of
from causal_jax.foreign.pixels import Overrides

TRAINING, VALIDATION, TEST, EPOCHS = 1500, 500, 400, 3
"""Images. `TEST` is the most of each group."""


def sampled(data: Dataset, by: str) -> tuple[Dataset, np.ndarray]:
    """The validation images come from the training split, so they are as skewed as it is."""
    groups = np.char.add(data.labels.astype(str), data.column(by))
    order, test = np.random.default_rng(0).permutation(len(data)), data.listed(Subset.TEST)
    taught, held = data.listed(Subset.TRAIN), deal(data, 4, 0) == 0
    rows = [order[(taught & ~held)[order]][:TRAINING], order[(taught & held)[order]][:VALIDATION]]
    rows += [order[(test & (groups == group))[order]][:TEST] for group in np.unique(groups)]
    parts = np.repeat(
        [Subset.TRAIN, Subset.VALIDATION, *[Subset.TEST] * len(rows[2:])], list(map(len, rows))
    )
    taken = np.concatenate(rows)
    return dataclasses.replace(data.take(taken), parts=parts, columns={}), groups[taken]


def of_the_suite(name: str, root: Path, folder: Path) -> tuple[Dataset, np.ndarray]:
    """One of its tasks, and each example's class and cue."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = suite.drawn((suite.DESIGNED_ON | suite.SET_ASIDE)[name], root, folder)
    cells: dict[str, Any] = {key: [row[key] for row in rows] for key in rows[0]}
    parts = np.where(np.array(cells["split"]) == "test", Subset.TEST, Subset.TRAIN)
    data = Dataset.from_arrays(Images(cells["path"]), cells["label"])
    return dataclasses.replace(data, parts=parts), np.char.add(cells["label"], cells["cue"])


def pixels_of(data: Dataset, pixels: Pixels) -> np.ndarray:
    return np.array([pixels.sized(pictures_of(data)(row)) for row in range(len(data))])


def cheat(train: Dataset, base: str, side: int, seed: int, folder: Path) -> Path:
    """Plain training from ImageNet's weights, saved as a timm folder."""
    if (folder / WEIGHTS).exists():
        return folder
    torch, timm = imported("torch"), imported("timm")
    torch.manual_seed(seed)
    start = f"local-dir:{Checkpoint.find(base).folder}"
    model = timm.create_model(start, pretrained=True, num_classes=len(train.classes))
    whole = {"input_size": (3, side, side), "crop_pct": 1.0, "crop_mode": "squash"}
    model.pretrained_cfg = model.pretrained_cfg | whole | {"label_names": train.classes}
    images = pixels_of(train, pixels := Pixels.of_timm(model.pretrained_cfg))
    optimiser = torch.optim.Adam(model.to(device := torch_device()).parameters(), 1e-4)
    for _ in range(EPOCHS):
        for rows in np.array_split(torch.randperm(len(train)).numpy(), len(train) // 32):
            x = torch.tensor(pixels.normalised(images[rows]), device=device).permute(0, 3, 1, 2)
            labels = torch.tensor(train.labels[rows], device=device).long()
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(x), labels).backward()
            optimiser.step()
    timm.models._hub.save_for_hf(model.cpu(), folder, safe_serialization=True)
    return folder


def answers(
    data: Dataset, groups: np.ndarray, original: Path, fine_tune: bool, **given: Any
) -> Iterator[tuple[str, np.ndarray]]:
    """Of each method, on the test split."""
    is_test, model = data.listed(Subset.TEST), open_model(original, Overrides())
    test, train, layer = data.take(is_test), data.take(~is_test), model.to_mend(data)
    z, z_test = (layer.features(pixels_of(each, model.pixels)) for each in (train, test))
    yield "The original", layer.weights(z_test).argmax(axis=1)

    ways: dict[str, dict[str, Any]] = {"": {}}
    ways |= {" --fine-tune": {"fine_tune": True}} if fine_tune else {}
    ways |= {" --ignore domain": {"ignore": "domain"}} if data.domain_names[1:] else {}
    for at, (flags, told) in enumerate(ways.items()):
        began, name = time.monotonic(), f"`repair{flags}`"
        out = original.with_name(f"{original.name}-repair-{at}")
        done = causal_jax.repair(data, model=original, out=out, overwrite=True, **given, **told)
        print(f"{name} took {time.monotonic() - began:.0f} s\n{causal_jax.write_report(out)}")
        yield name, open_model(done.model, Overrides()).logits(test).argmax(axis=1)

    for name, cells in (
        ("Control: classes balanced", train.labels),
        ("DFR (uses the true groups)", groups[~is_test]),
    ):
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        head = LogisticRegressionCV(max_iter=1000, scoring="accuracy")
        yield name, head.fit(z, train.labels, counts.mean() / counts[cell]).predict(z_test)


def main(
    waterbirds: Annotated[Path | None, Option(help="Its folder.")] = None,
    ham: Annotated[Path | None, Option(help="HAM10000's images and table.")] = None,
    suite: Annotated[Path | None, Option(help="The folder of the suite's datasets.")] = None,
    task: Annotated[str, Option(help="The suite's task.")] = "tulip, word",
    out: Annotated[Path, Option(help="For the models and reports.")] = Path("runs/repair"),
    base: Annotated[str, Option(help="timm's network to start from.")] = "timm/resnet18.tv_in1k",
    size: Annotated[int, Option(help="The side of its images.")] = 128,
    seeds: options.Seeds = 3,
    tuned: Annotated[int, Option(help="How many of them also get --fine-tune.")] = 3,
    backbone: options.Backbone = None,
    backend: options.Backend = "auto",
) -> None:
    tasks = {task: of_the_suite(task, suite, out / task)} if suite else {}
    if waterbirds:
        tasks["waterbirds"] = sampled(datasets.load("waterbirds", waterbirds), "place")
    if ham:
        tasks["ham10000"] = sampled(halves.ham10000(ham), "domain")
    with runtime.started(backend):
        for task, (data, groups) in tasks.items():
            test, worst = data.listed(Subset.TEST), dict[str, list[float]]()
            for seed in range(seeds):
                train = data.take(data.listed(Subset.TRAIN))
                original = cheat(train, base, size, seed, out / f"{task}-{seed}")
                given = {"seed": seed, "backbone": backbone}
                for name, said in answers(data, groups, original, seed < tuned, **given):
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
