"""How much longer a fit of all of CelebA's 40 labels takes than a fit of one, features cached.

    python experiments/speed/many_labels.py celeba/ --count 500

Each is run in a process of its own, once to fill the cache and once for the time.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pyarrow
import pyarrow.csv

from causal_jax.data import readers
from causal_jax.data.images import Images


def write_sample(source: str, count: int, file: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        data = readers.read(source, columns={"labels": "all", "domain": "none"})
    data = data.take(np.random.default_rng(0).permutation(len(data))[:count])
    assert isinstance(data.inputs, Images)
    cells = {name: 1 * (data.columns[name] == "positive") for name in data.tasks}
    paths = [str(file.absolute()) for file in data.inputs.files]  # type: ignore[union-attr]
    pyarrow.csv.write_csv(pyarrow.table({"path": paths, **cells}), file)


def timed(*words: str) -> tuple[float, float]:
    """The seconds that a command takes on the clock, and on the processors."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "causal_jax", *words], check=True, capture_output=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--count", type=int, default=500)
    arguments, seconds = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        write_sample(arguments.data, arguments.count, table := f"{folder}/faces.csv")
        for at, column in enumerate(["label=Smiling", "labels=all"]):
            line = "fit", table, "--column", column, "--out", f"{folder}/{at}", "--overwrite"
            first, (clock, cpu) = timed(*line)[0], timed(*line)
            print(f"{column}: {first:.1f} s at first, then {clock:.1f} s ({cpu:.1f} s of CPU)")
            seconds.append(clock)
    print(f"All labels take {seconds[1] / seconds[0]:.1f} times as long as one")


if __name__ == "__main__":
    main()
