"""3 seeds × 20 settings of ERM, IRM and CORAL on features, against a PyTorch loop.

    python experiments/speed/sweeps.py

PyTorch trains one run at a time, with its fused Adam. Both start from the same weights, see the
same batches in float32, and validate as often. They must reach the same validation accuracy. The
first two domains are the sources. PyTorch is timed on every fourth setting, unless `--full`.
"""

import argparse
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import real_features
import torch
from measure import race, show
from torch.nn import functional

from causal_jax.algorithms import registry
from causal_jax.data.batches import Batches
from causal_jax.data.splits import split_sources
from causal_jax.training import presets
from causal_jax.training.fitted import Fitted
from causal_jax.training.setup import Task
from causal_jax.training.trials import fit_trials
from causal_jax.training.workspace import Workspace

SEEDS, TRIALS = 3, 20
METHODS = ("erm", "irm", "coral")


def ours(trials: Sequence[Sequence[Any]], places: Sequence[Workspace]) -> np.ndarray:
    """The validation accuracy of each seed and setting."""
    runs = fit_trials(trials, places)
    return np.array(
        [[r.validation.mean() if isinstance(r, Fitted) else 0 for r in row] for row in runs]
    )


def penalty(name: str, features: Any, logits: Any, labels: Any) -> Any:
    """For a batch that interleaves two sources."""
    if name == "irm":
        errors = logits.softmax(1) - functional.one_hot(labels, logits.shape[1])
        even, odd = (errors * logits).sum(1).view(-1, 2, 2).mean(0)
        return (even * odd).mean()
    first, second = features[::2], features[1::2]
    means = (first.mean(0) - second.mean(0)).square().mean()
    return means + (first.T.cov() - second.T.cov()).square().mean()


class TorchSeed:
    """The data and the initial weights that the runs of one seed share."""

    def __init__(self, place: Workspace, algorithm: Any) -> None:
        train, held_out, self.setup = place.sources.train, place.sources.validation, place.setup
        start = algorithm.init(jax.random.key(place.seed), Task.of(train, self.setup)).model.network
        self.layers = jax.device_get([*start.encoder.body.weights(), *start.head.weights()])
        self.x, self.held_x = (
            torch.tensor(np.asarray(start.encoder.scaler(part.inputs)))
            for part in (train, held_out)
        )
        self.y, self.held_y = (torch.tensor(part.labels).long() for part in (train, held_out))
        self.held_weights = torch.tensor(1 / np.bincount(held_out.domains)[held_out.domains] / 2)
        rows = Batches(train, self.setup.batch_size, place.seed).rows(0, self.setup.steps)
        self.rows = torch.tensor(rows)

    def train(self, name: str, settings: Any) -> float:
        """The best validation accuracy of one run."""
        adapter, head = (torch.nn.Linear(*kernel.shape) for kernel, _ in self.layers)
        for layer, (kernel, bias) in zip((adapter, head), self.layers, strict=True):
            layer.load_state_dict({"weight": torch.tensor(kernel.T), "bias": torch.tensor(bias)})
        weights = [*adapter.parameters(), *head.parameters()]
        adam = torch.optim.Adam(weights, weight_decay=settings.weight_decay, fused=True)
        steps, best = self.setup.steps, 0.0
        switch = round(settings.warm_up * steps) if name == "irm" else 0
        for step, rows in enumerate(self.rows):
            if step == switch:
                adam.state.clear()
            fall = (1 + math.cos(math.pi * step / steps)) / 2
            adam.param_groups[0]["lr"] = settings.learning_rate * fall
            features, labels = adapter(self.x[rows]).relu(), self.y[rows]
            loss = functional.cross_entropy(logits := head(features), labels)
            if name != "erm":
                weight = settings.weight if step >= switch else 1.0
                loss = loss + weight * penalty(name, features, logits, labels)
            adam.zero_grad()
            loss.backward()
            adam.step()
            if (step + 1) % self.setup.evaluate_every == 0:
                with torch.no_grad():
                    right = head(adapter(self.held_x).relu()).argmax(1) == self.held_y
                best = max(best, float(self.held_weights[right].sum()))
        return best


def theirs(name: str, trials: Sequence[Sequence[Any]], seeds: Sequence[TorchSeed]) -> np.ndarray:
    pairs = zip(seeds, trials, strict=True)
    return np.array([[seed.train(name, settings) for settings in row] for seed, row in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help=real_features.HELP)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--full", action="store_true", help="time PyTorch on every setting")
    arguments = parser.parse_args()
    data, every = real_features.load(arguments.data), 1 if arguments.full else 4
    setup = presets.choose(data, trials=TRIALS)
    places = [
        Workspace(split_sources(data, data.domain_names[:2], seed), setup, seed)
        for seed in range(SEEDS)
    ]
    totals = np.zeros(2)
    for name in arguments.methods:
        trials = [registry.trials(name, setup, seed) for seed in range(SEEDS)]
        seeds = [TorchSeed(place, trials[0][0]) for place in places]
        contenders = {
            "causal-jax": functools.partial(ours, trials, places),
            "PyTorch": functools.partial(theirs, name, [row[::every] for row in trials], seeds),
        }
        we, they = (timings := race(contenders, arguments.rounds)).values()
        gap = np.median(np.abs(we.answer[:, ::every] - they.answer))
        if not gap < 0.005:
            raise SystemExit(f"the validation accuracies of {name} differ by {gap}")
        title = f"{name}, {SEEDS * TRIALS} runs; accuracies differ by {gap:.4f} in the median"
        show(title, timings, {"PyTorch": every})
        totals += we.median, every * they.median
    print(f"\nIn all {totals[0]:.1f} s against {totals[1]:.1f} s: {totals[1] / totals[0]:.2f}×")


if __name__ == "__main__":
    main()
