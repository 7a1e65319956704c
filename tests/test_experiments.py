"""Every script in `experiments/` runs, at a tiny size, and writes what it says."""

import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import synthetic
from conftest import EXPERIMENTS, slow_but_for
from PIL import Image
from tiny_backbones import write_tiny_backbone

from causal_jax.foreign import fine_tuning
from causal_jax.training import loop

PHOTOS = "--data photos --backbone tiny"
RUNS = {
    "pacs_2to2.py": ("--data data.npz --methods lda --seeds 1 --trials 1", ["tables.md"]),
    "leave_one_out.py": ("--data data.npz --methods lda --seeds 1 --trials 1", ["tables.md"]),
    "multidomain_mnist.py": (
        "--data mnist --methods pns --seeds 1 --steps 2 --batch-size 2 --set head_steps=4",
        ["tables.md", "pns/figures/swaps.png", "pns/figures/accuracy-against-k.svg"],
    ),
    "shared_segments.py": ("--data mnist --steps 2 --set head_steps=4", ["tables.md"]),
    "ace_ablation.py": ("--data data.npz --seeds 1 --steps 2", ["tables.md", "intervals.png"]),
    "ace_figures.py": (
        f"{PHOTOS} --methods cace-nd --steps 2",
        ["training.png", "anova.png", "maps.png"],
    ),
    "waterbirds.py": (
        "--data birds --backbone vit --size 48 --seeds 1 --trials 1 --steps 2",
        ["tables.md"],
    ),
    "shortcuts.py": (
        "--waterbirds birds --backbone vit --size 48 --seeds 1 --trials 1",
        ["tables.md"],
    ),
    "shortcut.py": (f"{PHOTOS} --methods lda --seeds 1 --per-domain 15", ["tables.md"]),
}
ON_LESIONS = {
    "new_site.py": ("ham --seeds 1", "Unlabelled images"),
    "repair.py": ("--ham ham --base base --size 32 --seeds 1", "| DFR"),
}


@pytest.fixture(autouse=True)
def _scripts_find_their_neighbours(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)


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


def write_birds(folder):
    folder.mkdir()
    data, rows = synthetic.scenes((0.7,), each=90), ["img_id,img_filename,y,split,place"]
    for row, (image, ground) in enumerate(zip(data.inputs, data.columns["ground"], strict=True)):
        Image.fromarray(image).save(folder / f"{row}.png")
        rows.append(f"{row},{row}.png,{data.labels[row]},{row % 3},{int(ground == 'water')}")
    (folder / "metadata.csv").write_text("\n".join(rows))


def test_every_script_is_run_here():
    assert {script.name for script in EXPERIMENTS.glob("*.py")} == {
        *RUNS,
        *ON_LESIONS,
        "check_accelerator.py",
    }


@pytest.mark.parametrize("script", slow_but_for(RUNS, "pacs_2to2.py", "leave_one_out.py"))
def test_a_script_runs(command, script):
    synthetic.write_folder(Path("photos"), synthetic.images("abcd", each=5, side=32, channels=3))
    write_tiny_backbone(Path("tiny"), "resnet")
    write_mnist(Path("mnist"))
    if "birds" in RUNS[script][0]:
        write_birds(Path("birds"))
        write_tiny_backbone(Path("vit"), "dinov2")
    flags, files = RUNS[script]
    assert command(f"{script} {flags} --out out")[0] == 0
    for file in (Path("out", name) for name in files):
        if file.suffix == ".png":
            assert np.ptp(Image.open(file).convert("L")) > 200
        elif file.suffix == ".svg":
            assert "<circle" in file.read_text()
        elif file.suffix == ".json":
            assert json.loads(file.read_text())
        else:
            assert "|" in file.read_text()
            assert "missing" not in file.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("script", ON_LESIONS)
def test_a_script_on_lesions_runs(command, script, monkeypatch):
    monkeypatch.setitem(fine_tuning.RATES, "resnet", 3e-3)
    data, rows = synthetic.scenes((0.95, 0.9), each=70), ["lesion_id,image_id,dx,dx_type,dataset"]
    Path("ham").mkdir()
    for n, image in enumerate(data.inputs):
        texture = np.random.default_rng(n).uniform(0.5, 1, (8, 8, 1)).repeat(6, 0).repeat(6, 1)
        Image.fromarray(np.uint8(image * texture)).save(f"ham/i{n}.jpg")  # Or all are copies.
        dx = ["mel", "bcc", "akiec"][n % 3] if data.labels[n] else "nv"
        rows.append(f"l{n},i{n},{dx},histo,{data.column('domain')[n]}")
    Path("ham/HAM10000_metadata.csv").write_text("\n".join(rows))
    write_tiny_backbone(Path("vit"), "dinov2", patch_size=32, image_size=224)
    timm = pytest.importorskip("timm")
    timm.models._hub.save_for_hf(timm.create_model("resnet18"), "base", safe_serialization=True)
    code, shown = command(f"{script} {ON_LESIONS[script][0]} --backbone vit")
    assert not code and ON_LESIONS[script][1] in shown


@pytest.mark.slow
def test_the_accelerator_check_passes_and_fails_when_an_answer_is_off(command, monkeypatch):
    def cpu_answers(line, **options):
        """Runs the second process in this one, and spoils one of its answers."""
        command(f"check_accelerator.py {line[-1]}")
        file = line[-1].removeprefix("--save=")
        answers = dict(np.load(file))
        np.savez(file, **answers | {"ace": 1.01 * answers["ace"]})

    monkeypatch.setattr(subprocess, "run", cpu_answers)
    monkeypatch.setattr(loop, "SAVE_SECONDS", loop.SAVE_SECONDS)
    code, shown = command("check_accelerator.py --json")
    assert "past their limits: ace;" in code
    assert json.loads(shown).keys() >= {"pns", "ace", "backbone", "step", "resume"}
