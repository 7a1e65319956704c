"""The cost of the gate at 10,000 and 100,000 images.

    python experiments/speed/gate.py PACS

The images are random crops of the given ones, so many overlap and few are copies. One in fifty is
added again as a JPEG. Summing an image up happens once, as it is first decoded; the search is what
every command repeats.
"""

import io
import time

import numpy as np
from PIL import Image

from causal_jax.cli import options, runtime
from causal_jax.data import readers
from causal_jax.data.copies import Sketches, first_copies
from causal_jax.data.facts import pixel_digest
from causal_jax.data.images import Images
from causal_jax.data.likeness import LOOK, look_of

SIZES, EVERY, SIDE = (10_000, 100_000), 50, 224


def sketched(images: Images, count: int) -> tuple[Sketches, float]:
    """Row 1 is a copy of row 0, and so on every `EVERY` rows. Also gives the seconds taken."""
    rng, seconds = np.random.default_rng(0), 0.0
    digests, looks = np.empty(count, "S32"), np.empty(count, LOOK)
    for row in range(count):
        if row % EVERY != 1:
            whole = images.decoded(row % len(images))
            corners = np.r_[rng.uniform(0, 0.3, 2), rng.uniform(0.7, 1, 2)] * np.tile(whole.size, 2)
            image = whole.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(corners))
        else:
            image.save(file := io.BytesIO(), "JPEG")
            image = Image.open(file).convert("RGB")
        start = time.perf_counter()
        digests[row], looks[row] = pixel_digest(image), look_of(image)
        seconds += time.perf_counter() - start
    return Sketches(digests, looks, np.zeros(0)), seconds


def main(data: options.Data) -> None:
    images = readers.read(data).inputs
    assert isinstance(images, Images), "give image files"
    for count in SIZES:
        sketches, summing = sketched(images, count)
        first_copies(sketches.take(np.arange(100)))  # SciPy is imported on first use.
        start = time.perf_counter()
        first = first_copies(sketches)[:, 1]
        searching, found = time.perf_counter() - start, first[1::EVERY] == first[::EVERY]
        print(
            f"{count:>7,} images: {summing:5.1f} s to sum up on one core, {searching:4.1f} s to "
            f"search; {found.mean():.1%} of the planted copies are found"
        )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
