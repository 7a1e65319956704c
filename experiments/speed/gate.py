"""The cost of the gate at 10,000 and 100,000 images.

    python experiments/speed/gate.py PACS

The images are random crops of the given ones, so many overlap and few are copies. One in fifty is
added again as a JPEG. A crop's features are its original's with some noise, as extracting them
would take far longer than all the rest. Summing an image up happens once, as it is first decoded,
and the cache keeps what the search for altered copies finds.
"""

import io
import time

import numpy as np
from PIL import Image

from causal_jax.cli import options, runtime
from causal_jax.commands import stages
from causal_jax.data import checks, readers
from causal_jax.data.copies import Sketches, first_copies
from causal_jax.data.facts import pixel_digest
from causal_jax.data.images import Images
from causal_jax.data.likeness import LOOK, look_of
from causal_jax.training import presets

SIZES, EVERY, SIDE = (10_000, 100_000), 50, 224


def sketched(images: Images, known: Sketches, count: int) -> tuple[Sketches, float]:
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
    own = known.take((np.arange(count) - (np.arange(count) % EVERY == 1)) % len(images))
    noise = 0.2 * own.features.std(axis=0, dtype=float) * rng.normal(size=own.features.shape)
    return own._replace(digests=digests, looks=looks, features=own.features + noise), seconds


def main(data: options.Data) -> None:
    dataset = checks.screen(readers.read(data))
    images, known = dataset.inputs, Sketches.of(stages.features(dataset, presets.choose(dataset)))
    assert isinstance(images, Images), "give image files"
    for count in SIZES:
        sketches, summing = sketched(images, known, count)
        first_copies(sketches.take(np.arange(100)))  # It compiles on first use.
        start = time.perf_counter()
        first = first_copies(sketches)[0][:, 1]
        searching, found = time.perf_counter() - start, first[1::EVERY] == first[::EVERY]
        print(
            f"{count:>7,} images: {summing:5.1f} s to sum up on one core, {searching:4.1f} s to "
            f"search; {found.mean():.1%} of the planted copies are found"
        )


if __name__ == "__main__":
    runtime.run_script(main, __doc__)
