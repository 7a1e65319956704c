"""What going through causal-jax costs a backbone that runs in PyTorch, against timm alone.

    python experiments/speed/own_runtime.py --data PACS

Both read, decode and resize every file, in batches of the same size. Our cache is off. The weights
are random, which changes no timing.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from extraction import SIZE, extract
from measure import race, show
from torch_backbones import jpeg_files, least_cosine

from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.backbones.runtimes import torch_device
from causal_jax.data.images import Images
from causal_jax.data.streaming import batch_size_for

NETWORKS = ["convnext_tiny", "vit_small_patch16_224", "efficientnet_b0"]


def compare(name: str, files: list[Path], rounds: int) -> None:
    model, device = timm.create_model(name, num_classes=0).eval(), torch_device()
    with tempfile.TemporaryDirectory() as folder:
        timm.models._hub.save_for_hf(model, folder, safe_serialization=True)
        backbone = load_backbone(folder, size=SIZE)
    mean, std = (torch.tensor(model.pretrained_cfg[key], device=device) for key in ("mean", "std"))
    model.to(device)

    @torch.inference_mode()
    def alone(images: np.ndarray) -> np.ndarray:
        x = (torch.from_numpy(images).to(device) / 255 - mean) / std
        return model(x.permute(0, 3, 1, 2)).cpu().numpy()

    contenders = {
        "causal-jax": partial(extract_features, backbone, Images(files), cache=False),
        "timm": partial(extract, alone, files, batch_size_for((SIZE, SIZE, 3))),
    }
    show(f"{name}, {len(files)} JPEG files, on {device}", timings := race(dict(contenders), rounds))
    ours, theirs = (timing.answer for timing in timings.values())
    if not least_cosine(ours[:, : theirs.shape[1]], theirs) >= 0.999:
        sys.exit(f"our features of {name} disagree with timm's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG files")
    parser.add_argument("--networks", nargs="+", default=NETWORKS)
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.networks:
        compare(name, jpeg_files(arguments.data, arguments.images), arguments.rounds)


if __name__ == "__main__":
    main()
