"""Figs. 4 to 9 of "Contrastive-ACE: Domain Generalization Through Alignment of Causal Mechanisms"
(Wang et al.): training curves, the ANOVA of the ACE scores, and class activation maps.

    python experiments/ace_figures.py --backbone timm/resnet18.a1_in1k

One run of each method, with its default settings. The target is only watched. The maps show the
first image of each class in it.
"""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from causal_jax._internal import run_folder, storage
from causal_jax.algorithms import GradientMethod, registry
from causal_jax.analysis import ace_observer, maps
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.splits import evaluation_set, given, split_sources
from causal_jax.errors import InputError
from causal_jax.report import ace_figures, canvas
from causal_jax.training import presets
from causal_jax.training.loop import train

CHECKS, MAPS, WATCHED = 20, 8, 500


def main(
    data: options.OptionalData = None,
    dataset: options.Benchmark = "pacs",
    target: Annotated[str | None, Option(help="The unseen domain. Default: the first.")] = None,
    methods: options.Methods = "erm-mlp,cace-nd,cace-d",
    backbone: options.Backbone = None,
    preset: options.Preset = "cpu",
    per_domain: options.PerDomain = 10**6,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    out: options.Out = Path("runs/ace_figures"),
    backend: options.Backend = "auto",
) -> None:
    out = storage.as_path(out)
    run_folder.refuse_strangers(out, ["histories.json", "training.png", "anova.png", "maps.png"])
    with runtime.started(backend):
        raw = datasets.load(dataset, data).at_most(per_domain)
        split = given(raw.domain_names, targets=[target or raw.domain_names[0]])
        setup = presets.choose(raw, preset=preset, backbone=backbone, trials=1, steps=steps)
        registry.check(options.names(methods), setup, len(split.sources))
        prepared, often = stages.features(raw, setup), max(1, setup.steps // CHECKS)
        setup = dataclasses.replace(setup, evaluate_every=often)
        sources = split_sources(prepared, split.sources, seed)
        unseen = evaluation_set(prepared, split.targets[0]).at_most(WATCHED)
        observer, runs = ace_observer.observer(unseen, sources.validation.at_most(WATCHED)), {}
        for name in options.names(methods):
            [method] = registry.trials(name, setup, seed)
            if not isinstance(method, GradientMethod):
                raise InputError(f"{name} is not one training loop; use erm, cace-nd or the like")
            runs[name] = train(method, sources, setup, seed=seed, observer=observer)

        histories = {name: run.history for name, run in runs.items()}
        record = json.dumps({"format_version": 1, "histories": histories}, indent=1)
        run_folder.write(out, {"histories.json": record})
        canvas.save(ace_figures.training_curves(histories), out / "training.png")
        canvas.save(ace_figures.anova_curves(histories), out / "anova.png")
        frozen = setup.frozen
        if all(maps.has_maps(run.network, frozen) for run in runs.values()):
            shown = evaluation_set(prepared, split.targets[0])
            labels, rows = (part[:MAPS] for part in np.unique(shown.labels, return_index=True))
            assert shown.images is not None
            images, titles = shown.images[rows], [shown.classes[label] for label in labels]
            found = {
                name: maps.activation_maps(run.network, images, labels, backbone=frozen)
                for name, run in runs.items()
            }
            canvas.save(ace_figures.compare_maps(images, titles, found), out / "maps.png")
        print(f"The figures are in {out}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
