"""How many training images a second the host can hand to a device, on one core.

    python experiments/speed/feeding.py --data PACS

This is the host's side alone: choosing the rows, gathering the pixels and drawing the random
changes. The first pass over the data also decodes each file.
"""

import argparse
import dataclasses
import time
from pathlib import Path

from causal_jax.data import checks, readers
from causal_jax.data.batches import Batches
from causal_jax.data.images import Images

BATCH = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="labelled images")
    parser.add_argument("--per-domain", type=int, default=640)
    arguments = parser.parse_args()
    data = checks.screen(readers.read(arguments.data).at_most(arguments.per_domain))
    assert isinstance(data.inputs, Images)
    data = dataclasses.replace(data, inputs=data.inputs.decoded_once())
    batches, steps = Batches(data, BATCH, seed=0, augmented=True), -(-arguments.per_domain // BATCH)
    for epoch, title in enumerate(("first pass", "second pass", "third pass")):
        start = time.process_time()
        loaded = (batches.load(epoch * steps + step, 1).inputs for step in range(steps))
        images = sum(pixels.shape[1] for pixels in loaded)
        print(f"{title:<12}{images / (time.process_time() - start):8,.0f} images/s for each core")


if __name__ == "__main__":
    main()
