"""A small drawn dataset with a shortcut: spotted beetles on grass, and striped ones on sand."""

import colorsys
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from causal_jax._internal import storage

KINDS, GROUNDS = ("spotted", "striped"), ("grass", "sand")
SPLITS = {"train": (700, 0.94), "test": (240, 0.5)}
"""The images of each split, and how often a beetle is on its kind's usual ground."""
SIDE = 224
_FINE = 2
"""Shapes are drawn this much larger and then reduced, which smooths their edges."""


def write(folder: Path, seed: int = 0) -> Path:
    """Draws the images and their `metadata.csv` into `folder`, unless they are there already."""
    if (folder / "metadata.csv").is_file():
        return folder
    rng, rows = np.random.default_rng(seed), ["path,label,split,ground"]
    for split, (count, usual) in SPLITS.items():
        for index in range(count):
            kind = index % 2
            ground = kind if index < usual * count else 1 - kind
            draw(rng, kind, ground).save(file := io.BytesIO(), "JPEG", quality=92)
            with storage.replacing(folder / (name := f"{len(rows):04}.jpg")) as scratch:
                scratch.write_bytes(file.getvalue())
            told = GROUNDS[ground] if split == "test" else ""
            rows.append(f"{name},{KINDS[kind]},{split},{told}")
    storage.write_text(folder / "metadata.csv", "\n".join(rows) + "\n")
    return folder


def draw(rng: np.random.Generator, kind: int, ground: int) -> Image.Image:
    """One beetle, at any angle, somewhere near the middle of its ground."""
    image = _ground(rng, ground)
    side = int(_FINE * rng.uniform(75, 125))
    beetle = _beetle(rng, kind).rotate(rng.uniform(0, 360), Image.Resampling.BICUBIC)
    beetle = beetle.resize((side, side), Image.Resampling.LANCZOS)
    left, top = ((image.width - side) / 2 + _FINE * rng.uniform(-25, 25, 2)).astype(int).tolist()
    image.paste(beetle, (left, top), beetle)
    return image.resize((SIDE, SIDE), Image.Resampling.LANCZOS)


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(int(255 * x) for x in colorsys.hsv_to_rgb(hue % 1, saturation, min(value, 1)))


def _ground(rng: np.random.Generator, ground: int) -> Image.Image:
    hue, saturation, value = [(0.28, 0.7, 0.5), (0.11, 0.4, 0.8)][ground] + rng.normal(size=3) * (
        0.015,
        0.06,
        0.07,
    )
    side = _FINE * SIDE
    image = Image.new("RGB", (side, side), _colour(hue, saturation, value))
    pen, lean = ImageDraw.Draw(image), rng.uniform(-12, 12)
    for x, y, size, light in rng.uniform((0, 0, 1, 0.7), (side, side + 30, 4, 1.3), (1500, 4)):
        shade = _colour(hue, saturation, value * light)
        if GROUNDS[ground] == "grass":
            pen.line((x, y, x + lean + rng.normal(0, 7), y - 14 * size), shade, 3)
        else:
            pen.ellipse((x - size, y - size, x + size, y + size), shade)
    return image


def _beetle(rng: np.random.Generator, kind: int) -> Image.Image:
    image, dark = Image.new("RGBA", (240, 240)), (30, 24, 22)
    pen, half = ImageDraw.Draw(image), rng.uniform(50, 66)
    for side in (-1, 1):
        for y, bend in ((95, -30), (130, 5), (165, 35)):
            knee = 120 + side * (half + 16), y + bend / 3
            pen.line(((120, y), knee, (knee[0] + side * 14, y + bend)), dark, 6)
        pen.line((120 + side * 8, 40, 120 + side * 30, 12), dark, 4)
    pen.ellipse((94, 28, 146, 80), dark)
    hue, saturation, value = rng.uniform((0, 0.6, 0.7), (1, 1, 1))
    shell = Image.new("RGB", image.size, _colour(hue, saturation, value))
    marks, ink = ImageDraw.Draw(shell), _colour(hue, saturation, value * rng.uniform(0.2, 0.7))
    # A stripe is a long spot, so the kinds are told apart only by a close look.
    width, length = (
        (rng.uniform(7, 10),) * 2 if KINDS[kind] == "spotted" else (6, rng.uniform(12, 20))
    )
    for x, y in rng.normal(((26, 100), (36, 140), (22, 180)), 4):
        for centre in (120 - x, 120 + x):
            marks.ellipse((centre - width, y - length, centre + width, y + length), ink)
    marks.line((120, 0, 120, 240), dark, 3)
    outline = Image.new("L", image.size)
    ImageDraw.Draw(outline).ellipse((120 - half, 58, 120 + half, 218), 255)
    image.paste(shell, mask=outline)
    return image
