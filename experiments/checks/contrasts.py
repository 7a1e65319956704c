"""Chooses a form of the contrastive loss, and its weight, on held-out source images alone.

    python experiments/checks/contrasts.py --dataset rotated-mnist
    python experiments/checks/contrasts.py --backbone timm/resnet18.tv_in1k --size 64

The first domain is set aside and never read. Every form gets the same three weights.
"""

import numpy as np

from causal_jax.algorithms import GradientMethod, registry
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.splits import split_sources
from causal_jax.training import loop, presets
from causal_jax.training.log import Log, LogLine

MARGINS = {"triplet": 0.05, "hardest": 0.05, "relative": 0.5, "relative-hardest": 0.2}
WEIGHTS = (0.01, 0.1, 1.0)


def main(
    data: options.OptionalData = None,
    dataset: options.Benchmark = "pacs",
    backbone: options.Backbone = None,
    size: options.Size = None,
    seeds: options.Seeds = 2,
    backend: options.Backend = "auto",
) -> None:
    with runtime.started(backend):
        raw = datasets.load(dataset, data)
        raw = raw.only(raw.domain_names[1:])
        setup = presets.choose(
            raw, backbone=backbone, fine_tune=bool(backbone), size=size, batch_size=16, trials=1
        )
        prepared = stages.features(stages.check(raw, False, official=True).data, setup)

        def show(name: str, **settings: object) -> None:
            method, lines = (
                registry.trials(name, setup, 0)[0].with_settings(settings),
                list[LogLine](),
            )
            assert isinstance(method, GradientMethod)
            log, accuracy = Log(callback=lines.append), []
            for seed in range(seeds):
                sources = split_sources(prepared, prepared.domain_names, seed)
                accuracy.append(loop.train(method, sources, setup, seed=seed, log=log).validation)
            active = [line.get("logged", {}) for line in lines if line["step"] > setup.steps / 2]
            share = np.mean([each.get("active triplets", 0) for each in active])
            print(f"{name} {settings}: {np.mean(accuracy):.1%}; {share:.0%} active", flush=True)

        show("erm-mlp")
        for contrast, margin in MARGINS.items():
            for weight in WEIGHTS:
                show("cace-nd", contrast=contrast, margin=margin, contrast_weight=weight)


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
