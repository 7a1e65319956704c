"""Whether `audit` gets the scores that a model's own library gives, on real images.

    python experiments/checks/foreign_models.py IMAGES

It takes up to 100 of the folder's JPEG files, and needs `pip install timm transformers`.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

from causal_jax.cli import runtime
from causal_jax.foreign.formats import open_model
from causal_jax.foreign.pixels import Overrides

Scorer = Callable[[list[Image.Image]], np.ndarray]


def by_timm(name: str) -> Scorer:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    prepared = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda images: model(torch.stack(list(map(prepared, images)))).numpy()


def by_transformers(name: str) -> Scorer:
    model = AutoModelForImageClassification.from_pretrained(name).eval()
    prepared = AutoImageProcessor.from_pretrained(name, backend="pil")
    return lambda images: model(**prepared(images, return_tensors="pt")).logits.numpy()


MODELS = {
    "timm/resnet18.a1_in1k": by_timm,
    "microsoft/resnet-50": by_transformers,
    "google/vit-base-patch16-224": by_transformers,
}


def main(folder: Path, most: int = 100) -> None:
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in (".jpg", ".jpeg"))
    images = [Image.open(file).convert("RGB") for file in files[:: 1 + len(files) // (most + 1)]]
    for name, library in MODELS.items():
        with torch.no_grad():
            theirs, ours = library(name)(images), open_model(name, Overrides()).scores(images)
        same = (theirs.argmax(axis=1) == ours.argmax(axis=1)).sum()
        print(
            f"{name}: {same} of {len(images)} agree; scores within {abs(theirs - ours).max():.1g}"
        )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
