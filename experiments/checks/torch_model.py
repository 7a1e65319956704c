"""Fine-tunes a ResNet-18 on Waterbirds in PyTorch, as a user would, to have a model to audit.

    python experiments/checks/torch_model.py WATERBIRDS runs/torch

It writes `model.onnx` and `predictions.csv`, and prints the accuracy on each true test group. It
needs `pip install '.[speed]' onnxscript`.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageClassification

SIDE, BATCH = 128, 32
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def pixels(folder: Path, rows: list[dict[str, str]]) -> torch.Tensor:
    images = (Image.open(folder / row["img_filename"]).convert("RGB") for row in rows)
    x = np.array([image.resize((SIDE, SIDE), Image.Resampling.BILINEAR) for image in images])
    return ((torch.from_numpy(x) / 255 - MEAN) / STD).permute(0, 3, 1, 2)


def batches(rows: list[dict[str, str]]) -> list[list[dict[str, str]]]:
    return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]


def main(folder: Path, out: Path) -> None:
    torch.manual_seed(0)
    rows = list(csv.DictReader((folder / "metadata.csv").read_text().splitlines()))
    train, test = ([row for row in rows if row["split"] == split] for split in "02")
    model = AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-18", num_labels=2, ignore_mismatched_sizes=True, use_kernels=False
    ).train()
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)
    for batch in batches([train[at] for at in torch.randperm(len(train))]):
        labels = torch.tensor([int(row["y"]) for row in batch])
        optimiser.zero_grad()
        model(pixels(folder, batch), labels=labels).loss.backward()
        optimiser.step()

    with torch.no_grad():
        logits = [model.eval()(pixels(folder, batch)).logits for batch in batches(test)]
    said = torch.cat(logits).argmax(1).numpy()
    out.mkdir(parents=True, exist_ok=True)
    lines = [f"{row['img_filename']},{label}" for row, label in zip(test, said, strict=True)]
    (out / "predictions.csv").write_text("\n".join(["path,label", *lines]))
    torch.onnx.export(model, (pixels(folder, test[:BATCH]),), out / "model.onnx")
    labels, places = (np.array([int(row[key]) for row in test]) for key in ("y", "place"))
    for label, place in np.ndindex(2, 2):
        right = said[(labels == label) & (places == place)] == label
        print(f"y={label}, place={place}: {right.mean():.1%} of {len(right)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
