"""Features from JPEG files, against PyTorch with Transformers.

    python experiments/speed/extraction.py --data PACS

Both read, decode and resize every file, and compute in float32. Our cache is off. PyTorch gets the
batch size that is fastest for it in a trial, and decodes on other threads meanwhile.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from measure import matmul_peak, race, show, timed
from torch.utils.flop_counter import FlopCounterMode
from torch_backbones import TorchBackbone, jpeg_files, least_cosine, read_image

from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.data.images import Images

BACKBONES = ["facebook/dinov2-small", "microsoft/resnet-50"]
SIZE = 224
BATCHES = (2, 4, 16)


def torch_extract(peer: TorchBackbone, files: list[Path], batch: int) -> np.ndarray:
    def load(start: int) -> np.ndarray:
        return np.stack([read_image(file, SIZE) for file in files[start : start + batch]])

    with ThreadPoolExecutor(2) as pool:
        return np.vstack([peer(images) for images in pool.map(load, range(0, len(files), batch))])


def image_flops(peer: TorchBackbone, file: Path) -> int:
    """The operations in one image's products. The counter can't see inside fused attention."""
    unfused = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with unfused, FlopCounterMode(display=False) as counter:
        peer(np.stack([read_image(file, SIZE)]))
    return counter.get_total_flops()


def compare(name: str, files: list[Path], rounds: int, peak: float) -> None:
    backbone, peer = load_backbone(name, size=SIZE), TorchBackbone(name)
    flops = image_flops(peer, files[0])

    def trial(batch: int) -> float:
        torch_extract(peer, files[:batch], batch)
        return timed(lambda: torch_extract(peer, files[: max(BATCHES)], batch))[1]

    batch = min(BATCHES, key=trial)
    contenders = {
        "causal-jax": lambda: extract_features(backbone, Images(files), cache=False),
        f"PyTorch, batches of {batch}": lambda: torch_extract(peer, files, batch),
    }
    timings = race(contenders, rounds)
    ours, theirs = timings.values()
    if not (cosine := least_cosine(ours.answer, theirs.answer)) >= 0.999:
        sys.exit(f"the features of {name} disagree: a cosine is {cosine}")
    show(f"{name}, {len(files)} JPEG files", timings)
    rate = len(files) / ours.median
    print(f"  we reach {rate:.1f} images/s, {rate * flops / peak:.0%} of the matrix-product peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG files")
    parser.add_argument("--backbones", nargs="+", default=BACKBONES)
    parser.add_argument("--images", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    files, peak = jpeg_files(arguments.data, arguments.images), matmul_peak()
    for name in arguments.backbones:
        compare(name, files, arguments.rounds, peak)


if __name__ == "__main__":
    main()
