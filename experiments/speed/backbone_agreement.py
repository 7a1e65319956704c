"""Checks the features of our backbones against PyTorch's, on the hub's own weights.

    python experiments/speed/backbone_agreement.py --data PACS

It needs the `speed` extra.
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
from torch_backbones import TorchBackbone, jpeg_files, least_cosine, read_image

from causal_jax.backbones.hub import load_backbone
from causal_jax.backbones.phrases import Describer

# Each checkpoint, and the image sizes at which it is checked.
BACKBONES = {
    "facebook/dinov2-small": (224, 126),
    "facebook/dinov2-base": (224,),
    "google/vit-base-patch16-224": (224, 128),
    "microsoft/resnet-50": (224,),
    "timm/resnet18.a1_in1k": (224, 97),
    "timm/resnet50.a1_in1k": (224,),
    "google/siglip-base-patch16-224": (224, 128),
    "google/siglip2-base-patch16-224": (224,),
}
PHRASES = ["a photo of snow", "a ruler, and some ink-marks!"]
LEAST_COSINE = 0.999


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG files")
    parser.add_argument("--backbones", nargs="+", default=list(BACKBONES))
    arguments = parser.parse_args()
    files = jpeg_files(arguments.data, 2)
    forward = jax.jit(lambda backbone, images: backbone(images))
    cosines = []
    print(f"{'backbone':<30}size  1 − cosine  largest difference")
    for name in arguments.backbones:
        peer = TorchBackbone(name)
        for size in BACKBONES.get(name, (224,)):
            images = np.stack([read_image(file, size) for file in files])
            ours = np.asarray(forward(load_backbone(name, size=size), images))
            theirs = peer.features(images)
            cosines.append(least_cosine(ours, theirs))
            difference = np.abs(ours - theirs).max()
            print(f"{name:<30}{size:4}  {1 - cosines[-1]:10.1e}  {difference:.1e}", flush=True)
        if "siglip" in name:
            cosines.append(
                least_cosine(Describer(name).of_phrases(PHRASES), peer.of_phrases(PHRASES))
            )
            print(f"{name:<30}text  {1 - cosines[-1]:10.1e}", flush=True)
    if not all(cosine >= LEAST_COSINE for cosine in cosines):
        sys.exit(f"a cosine is below {LEAST_COSINE}")


if __name__ == "__main__":
    main()
