"""Does PNS find the shared segments when nothing tells it where, or how many, they are?

    python experiments/shared_segments.py

The two-view Stage I is trained on the sources of multi-domain MNIST with 2, 3 and 5 shared segments
at random positions. No target domain is read. Time, hardware and scores are in docs/results.md.
"""

from pathlib import Path

import numpy as np

from causal_jax import pns
from causal_jax._internal import run_folder, storage
from causal_jax._internal.layout import TABLES
from causal_jax.algorithms import registry
from causal_jax.algorithms.segment_pns.heads import OnSegments
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import datasets
from causal_jax.data.datasets import multidomain
from causal_jax.data.splits import split_sources
from causal_jax.report import formats
from causal_jax.report.tables import ReportTable
from causal_jax.training import presets
from causal_jax.training.checkpoints import Store
from causal_jax.training.workspace import Workspace


def main(
    data: options.OptionalData = None,
    preset: options.Preset = "cpu",
    steps: options.Steps = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    out: options.Out = Path("runs/shared_segments"),
    backend: options.Backend = "auto",
) -> None:
    out = storage.as_path(out)
    run_folder.refuse_strangers(out, TABLES)
    store = Store(out / "checkpoints" / "shared-segments")
    with runtime.started(backend):
        digits = datasets.load("multidomain-mnist", data)
        rng, rows = np.random.default_rng(seed), []
        sources = split_sources(digits, multidomain.SOURCES, seed)
        for count in (2, 3, 5):
            shared = sorted(rng.choice(8, count, replace=False).tolist())
            fixed = options.settings(settings) | {"shared": shared}
            setup = presets.choose(digits, preset=preset, steps=steps, settings=fixed)
            registry.check(["pns"], setup, len(multidomain.SOURCES))
            found, _ = stages.fit("pns", Workspace(sources, setup, seed, store))
            assert isinstance(found, OnSegments)
            scores = " ".join(f"{score:.3f}" for score in pns.cross_domain(found.heads.scores))
            rows.append([str(shared), str(list(found.order)), str(found.k), scores])
    header = ["Shared", "Ranking, best first", "auto", "Scores of segments 0 to 7"]
    print(
        formats.write(out, [ReportTable("Shared segments, and what PNS finds", header, rows, [])])
    )
    store.release()


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
