"""A new user's machine: the hub client's own settings, empty caches, and few packages."""

import subprocess
import sys

import loopback_hub
import pytest
import synthetic
from conftest import EXPERIMENTS
from data.readers.samples import expected, hub_parquet
from tiny_backbones import write_tiny_backbone

from causal_jax.backbones.hub import load_backbone

UNUSED = (
    "fsspec huggingface_hub imagecodecs joblib matplotlib noto_cjk_sans_jp_regular onnx pi_heif "
    "pooch psutil pyarrow pydicom python_calamine sklearn tensorboardX tifffile tokenizers"
)
DOWNLOAD = """
from causal_jax.backbones.hub import load_backbone
from causal_jax.data import datasets
print(len(datasets.load("pacs")), load_backbone("some/model").fingerprint())
"""


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_a_damaged_download_is_dropped_and_a_good_one_is_kept(tmp_path):
    folder = write_tiny_backbone(tmp_path / "tiny", "dinov2")
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    files["data/train-00000-of-00001.parquet"] = hub_parquet(tmp_path / "t.parquet").read_bytes()
    with loopback_hub.serving(files, tmp_path / "hub") as hub:
        said = []
        for hub.spoil in (lambda body: body[::-1], bytes, None):  # The last must need no transfer.
            done = python(loopback_hub.CLIENT + DOWNLOAD, env=hub.env)
            said.append(done.stdout.strip() or done.stderr)
    assert "has the wrong checksum" in said[0]
    assert said[1:] == [f"{len(expected())} {load_backbone(folder).fingerprint()}"] * 2


@pytest.mark.parametrize(
    "line",
    [
        "pacs_2to2.py --data d.npz --methods erm,pns --sources a,b --seeds 1 --trials 1 --steps 2",
        pytest.param("check_accelerator.py --backend=cpu --save=a.npz", marks=pytest.mark.slow),
        "check_accelerator.py --help",
    ],
)
def test_the_two_scripts_need_no_package_that_they_do_not_use(line, tmp_path):
    synthetic.write_features(tmp_path / "d.npz", synthetic.features())
    script, *flags = line.split()
    code = f"""
import runpy, sys
sys.modules |= dict.fromkeys({UNUSED.split()})
sys.argv = {[script, *flags]}
runpy.run_path({str(EXPERIMENTS / script)!r}, run_name="__main__")
"""
    done = python(code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
