"""How much of a `fit` on features passes while no compiled program is running.

    python experiments/speed/host_share.py --rows 100000

An accelerator can't shorten that part. It is read from a trace of a second fit in one process, so
imports and compiling are left out.
"""

import argparse
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import causal_jax


def features(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels, domains = rng.integers(7, size=rows), rng.integers(4, size=rows)
    means, z = 0.15 * rng.standard_normal((11, 768), "f4"), rng.standard_normal((rows, 768), "f4")
    return z + means[labels] + means[7 + domains], labels, domains


def busy_seconds(trace: Path) -> float:
    """The time in which some operation of a compiled program was running, on any thread."""
    planes = jax.profiler.ProfileData.from_file(str(trace)).planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    busy = end = 0.0
    for start, stop in sorted((e.start_ns, e.end_ns) for e in events if "hlo_op" in dict(e.stats)):
        busy, end = busy + max(stop - max(start, end), 0), max(end, stop)
    return busy / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=100_000)
    data, options = features(parser.parse_args().rows), jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    causal_jax.fit(data)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            start = time.perf_counter()
            causal_jax.fit(data)
            seconds = time.perf_counter() - start
        outside = seconds - busy_seconds(next(Path(folder).rglob("*.xplane.pb")))
    print(f"{outside:.1f} s of {seconds:.1f} s, or {outside / seconds:.0%}, is outside")


if __name__ == "__main__":
    main()
