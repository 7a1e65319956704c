"""How many images a second the host can hand to a device, against the number of its cores.

    python experiments/speed/feeding.py --data PACS

Files go the way that they do in extraction on an accelerator. The model is a stand-in that takes
a set time and no core, so the rate shows how well decoding uses the cores and overlaps the model.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

BATCH, RATES = 64, (float("inf"), 500.0)
"""The images a second that each stand-in can take."""


def measure(folder: Path, count: int) -> None:
    import jax
    import numpy as np

    from causal_jax.data.images import Images
    from causal_jax.data.streaming import map_batches

    jax.config.update("jax_num_cpu_devices", 2)  # A lone CPU is fed in another way.
    images, line = Images(sorted(folder.rglob("*.jpg"))[:count]), []
    for rate in RATES:
        start = time.perf_counter()
        for _ in map_batches(lambda _: np.ones(BATCH), images, np.arange(len(images)), BATCH):
            time.sleep(BATCH / rate)
        line.append(f"{len(images) / (time.perf_counter() - start):,.0f} images/s")
    print(f"| {len(os.sched_getaffinity(0))} | {' | '.join(line)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="a folder with JPEG files")
    parser.add_argument("--images", type=int, default=4096)
    parser.add_argument("--cores", type=int, help="measure with this many alone")
    arguments, cores = parser.parse_args(), sorted(os.sched_getaffinity(0))
    if arguments.cores:
        os.sched_setaffinity(0, cores[: arguments.cores])
        measure(arguments.data, arguments.images)
        return
    print(f"| Cores | No model | A model that takes {RATES[1]:.0f} a second |", flush=True)
    for count in sorted({*(2**n for n in range(len(cores).bit_length())), len(cores)}):
        subprocess.run([sys.executable, *sys.argv, "--cores", str(count)], check=True)


if __name__ == "__main__":
    main()
