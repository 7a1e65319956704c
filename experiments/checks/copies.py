"""Which images the gate takes for copies, and how many planted copies it finds.

    python experiments/checks/copies.py PACS --sheet pacs.png
    python experiments/checks/copies.py ham10000.csv --sheet ham10000.png

It lists every match among the images as they are, and draws them side by side to be looked at. If
the data has groups, it counts the matches between two groups, which would be false. Then it adds
altered copies of 200 images, one kind at a time.
"""

import functools
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from causal_jax.cli import options, runtime
from causal_jax.data import checks, readers
from causal_jax.data.copies import Sketches, first_copies
from causal_jax.data.facts import pixel_digest
from causal_jax.data.images import Images
from causal_jax.data.likeness import look_of

PLANTED, SIDE, COLUMNS = 200, 128, 5


def saved(image: Image.Image, kind: str = "JPEG", quality: int = 75) -> Image.Image:
    image.save(file := io.BytesIO(), kind, quality=quality)
    return Image.open(file)


CHANGES = {
    "JPEG, quality 75": saved,
    "JPEG, quality 30": functools.partial(saved, quality=30),
    "WebP": functools.partial(saved, kind="WEBP"),
    "half the size": lambda image: saved(ImageOps.scale(image, 0.5)),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "turned a quarter": lambda image: saved(image.rotate(90, expand=True)),
    "cropped by 5%": lambda image: saved(ImageOps.crop(image, image.width // 40)),
}


def contact_sheet(images: Images, pairs: np.ndarray) -> Image.Image:
    sheet = Image.new("RGB", (COLUMNS * (2 * SIDE + 16), -(-len(pairs) // COLUMNS) * (SIDE + 8)))
    for at, pair in enumerate(pairs):
        both = Image.fromarray(np.hstack(list(images.resized(SIDE)[pair])))
        sheet.paste(both, (at % COLUMNS * (2 * SIDE + 16), at // COLUMNS * (SIDE + 8)))
    return sheet


def main(data: options.Data, sheet: Path | None = None) -> None:
    dataset = checks.screen(readers.read(data))
    images, sketches = dataset.inputs, Sketches.of(dataset)
    assert isinstance(images, Images), "give image files"
    first = first_copies(sketches)[:, 1]
    later = np.flatnonzero(first != np.arange(len(first)))
    print(f"{len(later)} of {len(first):,} images are taken for copies of another")
    if dataset.groups is not None:
        apart = dataset.groups[later] != dataset.groups[first[later]]
        print(f"{apart.sum()} of those are in another group than their original")
    if sheet and len(later):
        contact_sheet(images, np.column_stack([first[later], later])).save(sheet)
    rows = np.random.default_rng(0).choice(len(first), min(PLANTED, len(first)), replace=False)
    for name, change in CHANGES.items():
        altered = [change(images.decoded(row)) for row in rows]  # type: ignore[operator]
        digests, looks = (np.array(list(map(f, altered))) for f in (pixel_digest, look_of))
        found = first_copies(sketches.joined(Sketches(digests, looks, sketches.scale)))[:, 1]
        print(f"{name:<20} found: {np.mean(found[len(first) :] == found[rows]):.1%}")


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
