"""Are planted blur, a colour cast and a text stamp found, and rightly named?

    python experiments/checks/planted.py WATERBIRDS

The task is to tell three species of warbler from three others. Four more species are dealt to both
classes, which makes it hard enough for a shortcut to matter. Each change is made to 95% of one
class and 5% of the other.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import causal_jax
from causal_jax.cli import options, runtime

SIDE, SPECIES, DISTINCT = 224, 10, 6


def stamped(image: Image.Image) -> Image.Image:
    style = {"font_size": 20, "fill": "white", "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(image).text((8, SIDE - 30), "STOCK PHOTO", **style)  # type: ignore[arg-type]
    return image


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "nothing": lambda image: image,
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "a red cast": lambda image: Image.blend(image, Image.new("RGB", image.size, "red"), 0.25),
    "a text stamp": stamped,
}


def plant(source: Path, folder: Path, change: Callable[[Image.Image], Image.Image]) -> None:
    rng = np.random.default_rng(0)
    for number, species in enumerate(sorted(source.glob("*_Warbler"))[:SPECIES]):
        for index, file in enumerate(sorted(species.glob("*.jpg"))):
            label = (number if number < DISTINCT else index) % 2
            (place := folder / "ab"[label]).mkdir(exist_ok=True)
            image = Image.open(file).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
            changed = rng.random() < (0.95, 0.05)[label]
            (change(image) if changed else image).save(place / f"{file.stem}.png")


def main(
    waterbirds: Path, precision: options.Precision = "auto", backend: options.Backend = "auto"
) -> None:
    with runtime.started(backend):
        for name, change in CHANGES.items():
            with tempfile.TemporaryDirectory() as folder:
                plant(waterbirds, Path(folder), change)
                summary = causal_jax.fit(folder, describe=True, precision=precision).summary
            print(f"Planted {name}, and found {len(summary['shortcuts'])}:", flush=True)
            for found in summary["shortcuts"]:
                told = {key: found[key] for key in ("description", "twin_of") if key in found}
                print(f"  {found['name']} {told or ''}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
