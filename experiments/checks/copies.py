"""Which images the gate takes for copies, and how many planted copies it finds.

    python experiments/checks/copies.py PACS --sheet pacs.png
    python experiments/checks/copies.py ham10000.csv --sheet ham10000.png

It counts the matches among the images as they are, and draws some side by side to be looked at. If
the data has groups, it counts the matches between two groups, which may be false. Then it adds
altered copies of 100 images for each kind of change, and counts those that are found.
"""

import dataclasses
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from causal_jax._internal import storage
from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import checks, readers
from causal_jax.data.copies import Sketches, first_copies
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset
from causal_jax.training import presets

PLANTED, SHOWN, SIDE, COLUMNS = 100, 90, 96, 9
RNG = np.random.default_rng(0)


def saved(image: Image.Image, kind: str = "JPEG", quality: int = 75) -> Image.Image:
    image.save(file := io.BytesIO(), kind, quality=quality)
    return Image.open(file)


def cropped(image: Image.Image) -> Image.Image:
    kept = RNG.uniform(0.7, 0.95)
    corner = RNG.uniform(0, 1 - kept, 2)
    return image.crop(tuple(np.r_[corner, corner + kept] * np.tile(image.size, 2)))


def shifted(image: Image.Image) -> Image.Image:
    by = RNG.uniform(0.03, 0.12, 2) * RNG.choice([-1, 1], 2) * image.size
    return image.rotate(0, translate=tuple(by))


def turned(image: Image.Image) -> Image.Image:
    return image.rotate(RNG.uniform(3, 15) * RNG.choice([-1, 1]), Image.Resampling.BILINEAR)


def recoloured(image: Image.Image) -> Image.Image:
    for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = kind(image).enhance(RNG.uniform(0.7, 1.3))
    return image


def scratched(image: Image.Image) -> Image.Image:
    start = RNG.uniform(0.2, 0.7, 2) * image.size
    shade = 0 if np.asarray(image.getpixel(tuple(start))).mean() > 127 else 255
    line = (*start, *(start + image.width / 20))
    ImageDraw.Draw(image).line(line, (shade,) * 3, max(2, image.width // 80))
    return image


SCRATCHED = "scratched, in another class (must not be found)"
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG of quality 30": lambda image: saved(image, quality=30),
    "half the size": lambda image: ImageOps.scale(image, 0.5),
    "mirrored": ImageOps.mirror,
    "turned a quarter": lambda image: image.rotate(90, expand=True),
    "cropped to 70–95% a side": cropped,
    "shifted by 3–12%": shifted,
    "turned by 3–15°": turned,
    "recoloured by up to 30%": recoloured,
    SCRATCHED: scratched,
}


def contact_sheet(images: Images, pairs: np.ndarray) -> Image.Image:
    sheet = Image.new("RGB", (COLUMNS * (2 * SIDE + 16), -(-len(pairs) // COLUMNS) * (SIDE + 8)))
    for at, pair in enumerate(pairs):
        both = Image.fromarray(np.hstack(list(images.resized(SIDE)[pair])))
        sheet.paste(both, (at % COLUMNS * (2 * SIDE + 16), at // COLUMNS * (SIDE + 8)))
    return sheet


def sketches_of(data: Dataset) -> Sketches:
    return Sketches.of(stages.features(checks.screen(data), presets.choose(data)))


def planted(data: Dataset, rows: np.ndarray) -> Dataset:
    """The examples at `rows`, with each change applied to a run of them."""
    assert isinstance(data.inputs, Images)
    folder, kinds = storage.cache_folder() / "drawn" / data.sketch(), np.repeat([*CHANGES], PLANTED)
    folder.mkdir(parents=True, exist_ok=True)
    for row, kind in zip(rows, kinds, strict=True):
        CHANGES[kind](data.inputs.decoded(row)).save(folder / f"{row}.jpg", quality=85)
    some = data.take(rows).with_inputs(Images([folder / f"{row}.jpg" for row in rows]))
    labels = (some.labels + (kinds == SCRATCHED)) % len(data.classes)
    return dataclasses.replace(some, labels=labels)


def main(data: options.Data, column: options.Columns = None, sheet: Path | None = None) -> None:
    with runtime.started("auto"):
        dataset = readers.read(data, columns=column)
        assert isinstance(dataset.inputs, Images), "give image files"
        rows = RNG.choice(len(dataset), PLANTED * len(CHANGES), replace=False)
        sketches, more = sketches_of(dataset), sketches_of(planted(dataset, rows))
        start, first = time.perf_counter(), first_copies(sketches)[0][:, 1]
        later, seconds = np.flatnonzero(first != np.arange(len(first))), time.perf_counter() - start
        found = first_copies(sketches.joined(more), known=len(first))[0][:, 1]
    print(f"{len(later)} of {len(first):,} images are taken for copies, in {seconds:.1f} s")
    if dataset.groups is not None:
        later = later[dataset.groups[later] != dataset.groups[first[later]]]
        print(f"{len(later)} of those are in another group than their original")
    if sheet and len(later):
        shown = RNG.permutation(later)[:SHOWN]
        contact_sheet(dataset.inputs, np.column_stack([first[shown], shown])).save(sheet)
    shares = (found[len(first) :] == found[rows]).reshape(len(CHANGES), -1).mean(axis=1)
    for name, share in zip(CHANGES, shares, strict=True):
        print(f"{name:<50} {share:.0%}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
