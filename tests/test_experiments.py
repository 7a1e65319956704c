"""Every script in `experiments/` runs, at a tiny size, and writes what it says."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import synthetic
from conftest import EXPERIMENTS
from PIL import Image
from tiny_backbones import write_tiny_backbone

PHOTOS = "--data photos --backbone tiny"
RUNS = {
    "pacs_2to2.py": ("--data data.npz --methods lda --seeds 1 --trials 1", ["tables.md"]),
    "leave_one_out.py": ("--data data.npz --methods lda --seeds 1 --trials 1", ["tables.md"]),
    "multidomain_mnist.py": (
        "--data mnist --methods pns --seeds 1 --steps 2 --batch-size 2 --set head_steps=4",
        ["tables.md", "pns/figures/swaps.png", "pns/figures/accuracy-against-k.png"],
    ),
    "shared_segments.py": ("--data mnist --steps 2", ["tables.md"]),
    "ace_ablation.py": ("--data data.npz --seeds 1 --steps 2", ["tables.md", "intervals.png"]),
    "ace_figures.py": (
        f"{PHOTOS} --methods cace-nd --steps 2",
        ["training.png", "anova.png", "maps.png"],
    ),
    "shortcut.py": (f"{PHOTOS} --methods lda --seeds 1 --per-domain 15", ["tables.md"]),
}


def write_mnist(folder):
    folder.mkdir()
    data = synthetic.images("a", each=10, side=28)
    arrays = {"images-idx3": data.inputs[..., 0], "labels-idx1": data.labels.astype(np.uint8)}
    for split in ("train", "t10k"):
        for name, array in arrays.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )


def test_every_script_is_run_here():
    assert {script.name for script in EXPERIMENTS.glob("*.py")} == RUNS.keys()


@pytest.mark.parametrize("script", RUNS)
def test_a_script_runs(command, script):
    synthetic.write_folder(Path("photos"), synthetic.images("abcd", each=5, side=32, channels=3))
    write_tiny_backbone(Path("tiny"), "resnet")
    write_mnist(Path("mnist"))
    flags, files = RUNS[script]
    assert command(f"{script} {flags} --out out")[0] == 0
    for file in (Path("out", name) for name in files):
        if file.suffix == ".png":
            assert np.ptp(Image.open(file).convert("L")) > 200
        elif file.suffix == ".json":
            assert json.loads(file.read_text())
        else:
            assert "|" in file.read_text()
            assert "missing" not in file.read_text()
