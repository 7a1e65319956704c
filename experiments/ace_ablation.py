"""Table VI of "Contrastive-ACE: Domain Generalization Through Alignment of Causal Mechanisms" (Wang
et al.): CACE-ND with intervals from ±0.5 to ±25. Also CACE-ND with each estimator of the ACE.

    python experiments/ace_ablation.py

Each domain is left out in turn, and all else has its default. Time, hardware and scores are in
docs/results.md.
"""

from pathlib import Path
from typing import Any

from causal_jax import benchmark
from causal_jax._internal import run_folder, storage
from causal_jax._internal.layout import ROWS, TABLES
from causal_jax.cli import options, runtime
from causal_jax.data import datasets
from causal_jax.report import ace_figures, canvas
from causal_jax.report.comparisons import by_seed, write_comparison
from causal_jax.training import presets

RADII = (0.5, 2.5, 5.0, 10.0, 25.0)
OTHER_ESTIMATORS = ("sampling", "jacobian")


def main(
    data: options.OptionalData = None,
    dataset: options.Benchmark = "pacs",
    methods: options.Methods = "cace-nd",
    backbone: options.Backbone = None,
    preset: options.Preset = "cpu",
    seeds: options.Seeds = 3,
    steps: options.Steps = None,
    out: options.Out = Path("runs/ace_ablation"),
    backend: options.Backend = "auto",
) -> None:
    out = storage.as_path(out)
    run_folder.refuse_strangers(out, [ROWS, *TABLES, "intervals.png"])
    with runtime.started(backend):
        loaded, names = datasets.load(dataset, data), options.names(methods)
        splits = benchmark.splits_for(loaded.domain_names, "leave-one-out")

        def run(folder: Path, names: list[str], **settings: Any) -> list[benchmark.Results]:
            setup = presets.choose(
                loaded, preset=preset, backbone=backbone, trials=1, steps=steps, settings=settings
            )
            return [benchmark.sweep(loaded, benchmark.Plan(names, splits, seeds), setup, folder)]

        radii = {r: run(out / f"radius-{r:g}", names, radius=r) for r in RADII}
        estimators = {"auto": radii[0.5]}  # Both are the defaults, so it is the same sweep.
        estimators |= {e: run(out / f"estimator-{e}", names, estimator=e) for e in OTHER_ESTIMATORS}
        erm = by_seed(run(out / "erm", ["erm-mlp"]), "erm-mlp")
        variants = {f"±{radius:g}": found for radius, found in radii.items()} | estimators
        print(write_comparison(out, f"{loaded.name}, by interval and by estimator", variants))
        accuracy = {radius: by_seed(found, names[0]) for radius, found in radii.items()}
        canvas.save(ace_figures.interval_ablation(accuracy, erm), out / "intervals.png")
        print(f"The results, tables and figure are in {out}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
