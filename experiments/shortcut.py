"""A shortcut planted in real images: a corner mark, with a colour and a pattern for each class.

    python experiments/shortcut.py
    python experiments/shortcut.py --methods pns-parts --ignore mark --out runs/shortcut-ignored

In every 2→2 split the mark gives the class away in one source and is random elsewhere. In the
harder case it is right 95% of the time in one source and 70% in the other. On the targets it is
always random. The cost of the shortcut is measured against a mark that is random everywhere, which
hides as much of each picture. Time, hardware and scores are in docs/results.md.
"""

import colorsys
import dataclasses
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from typer import Option

from causal_jax import Dataset, benchmark, write_report
from causal_jax._internal import run_folder, storage
from causal_jax._internal.layout import ROWS, TABLES
from causal_jax.cli import options, runtime
from causal_jax.commands.options import AuditOptions
from causal_jax.data import datasets
from causal_jax.data.decoding import decode
from causal_jax.data.images import Images
from causal_jax.errors import InputError
from causal_jax.report.comparisons import write_comparison
from causal_jax.training import presets

SIDE, MARK = 224, 84
EXPLAINED = "pns-parts"
CASES = {"one source": (1.0,), "both sources": (0.95, 0.7), "random everywhere": ()}
"""How often the mark is right in the first source, and in the second."""


@dataclasses.dataclass(frozen=True)
class Marked:
    """An image file with the mark of one of `classes` classes in its top left corner."""

    file: Any
    mark: int
    classes: int

    def read_bytes(self) -> bytes:
        image = decode(self.file).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        image.paste(Image.fromarray(stamp(self.mark, self.classes)))
        image.save(file := io.BytesIO(), "BMP")
        return file.getvalue()


def stamp(mark: int, classes: int) -> np.ndarray:
    """Stripes, checks, rings, rays, dots, waves or a spiral, in a hue of the mark's own."""
    y, x = np.mgrid[:MARK, :MARK] - MARK / 2
    radius, angle = np.hypot(y, x), np.arctan2(y, x)
    patterns = (
        np.sin(0.6 * y),
        np.sin(0.4 * x) * np.sin(0.4 * y),
        np.sin(0.7 * radius),
        np.sin(8 * angle),
        np.cos(0.5 * x) + np.cos(0.5 * y) - 0.8,
        np.sin(0.6 * x + 3 * np.sin(0.3 * y)),
        np.sin(0.5 * radius + angle),
    )
    inked, hue = patterns[mark % len(patterns)] > 0, colorsys.hsv_to_rgb(mark / classes, 1, 1)
    return (255 * np.where(inked[..., None], hue, mark % 2)).astype(np.uint8)


def plant(data: Dataset, right: Mapping[str, float]) -> Dataset:
    """Marks every image. Each has one random mark for all splits, so the feature cache serves."""
    assert isinstance(data.inputs, Images)
    rng, classes = np.random.default_rng(0), len(data.classes)
    random, luck = rng.integers(classes, size=len(data)), rng.random(len(data))
    # A random mark is right by chance too.
    share = [(right.get(name, 0) * classes - 1) / (classes - 1) for name in data.domain_names]
    marks = np.where(luck < np.array(share)[data.domains], data.labels, random)
    pairs = zip(data.inputs.files, marks.tolist(), strict=True)
    return data.with_inputs(Images([Marked(file, mark, classes) for file, mark in pairs]))


def main(
    data: options.OptionalData = None,
    methods: options.Methods = "erm,lda,pns,pns-parts",
    backbone: options.Backbone = "timm/resnet18.a1_in1k",
    preset: options.Preset = "cpu",
    seeds: options.Seeds = 3,
    per_domain: options.PerDomain = 500,
    steps: options.Steps = None,
    ignore: options.Ignore = None,
    out: options.Out = Path("runs/shortcut"),
    explain: Annotated[bool, Option(help="Write a report for each marked split.")] = True,
    backend: options.Backend = "auto",
) -> None:
    out = storage.as_path(out)
    run_folder.refuse_strangers(out, [ROWS, *TABLES])
    with runtime.started(backend):
        clean = datasets.load("pacs", data).at_most(per_domain)
        if not isinstance(clean.inputs, Images):
            raise InputError("the mark is drawn on image files; give those, and not features")
        setup = presets.choose(clean, preset=preset, backbone=backbone, steps=steps)
        setup = AuditOptions(ignore or ()).applied_to(setup, clean)
        found: dict[str, list[benchmark.Results]] = {case: [] for case in CASES}
        for case, rates in CASES.items():
            for split in benchmark.splits_for(clean.domain_names, "2to2"):
                right = dict(zip(split.sources, rates, strict=False))
                reported = [EXPLAINED] if explain and right else []
                plan = benchmark.Plan(options.names(methods), [split], seeds, explain=reported)
                folder = out / case.replace(" ", "_") / "+".join(split.sources)
                marked = plant(clean, right)
                found[case].append(benchmark.sweep(marked, plan, setup, folder))
                if (explained := folder / EXPLAINED).is_dir():
                    print(f"Marked: {', '.join(right)}. {explained / 'report.html'}")
                    print(write_report(explained))
        print(write_comparison(out, f"{clean.name}, 2→2, with a corner mark", found))


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
