"""Whole commands as a user waits for them, against another checkout of this project.

    python experiments/speed/commands.py --data PACS --against OTHER_CHECKOUT

Every run is a new process. A checkout starts each row with an empty cache, which its second run
finds filled. `--scale` adds the runs on many classes and on up to a million examples.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parents[2]
COMMAND = ["-c", "from causal_jax.cli import main; main()"]
FIRST_ESTIMATE = """
import time, jax, numpy as np
from causal_jax import Head, pns
rng, key = np.random.default_rng(0), jax.random.key(0)
z, kernel = rng.standard_normal((4096, 2048), "f4"), rng.standard_normal((2048, 7), "f4")
given = Head(kernel, np.zeros(7, "f4")), z, (z @ kernel).argmax(1), np.arange(4096) % 4
start = time.perf_counter()
pns.estimate(key, *given, segments=16, draws=32)
print(time.perf_counter() - start)
"""
EXTRACTION = """
import pathlib, causal_jax.backbones.extraction as e, causal_jax.backbones.hub as hub
from causal_jax.data.images import Images
images = Images(sorted(pathlib.Path("photos").rglob("*.jpg")))
e.extract_features(hub.load_backbone(), images, precision="auto")
"""
FEATURES = """
import sys, numpy as np
rng, (rows, width, domains, classes) = np.random.default_rng(0), map(int, sys.argv[2:])
labels, sites = rng.integers(classes, size=rows), rng.integers(domains, size=rows)
means = 0.15 * rng.normal(size=(classes + domains, width))
z = rng.standard_normal((rows, width), "f4")
for cells in (labels, classes + sites):
    z += means.astype("f4")[cells]
np.savez(sys.argv[1], features=z, labels=labels, domains=sites)
"""
ENLARGING = [
    "-c",
    """
import pathlib
from PIL import Image
for cell in pathlib.Path("photos").glob("*/*"):
    (place := "large" / cell.relative_to("photos")).mkdir(parents=True, exist_ok=True)
    for file in sorted(cell.iterdir())[:4]:
        Image.open(file).resize((4000, 3000)).save(place / file.name, quality=95)
""",
]


class Row(NamedTuple):
    """`before` is run first, and not timed. A row that `times_itself` prints its seconds.

    `again` has more words for the second run.
    """

    title: str
    words: list[str]
    before: list[str] | None = None
    times_itself: bool = False
    is_new: bool = False
    again: str = ""


def command(line: str) -> list[str]:
    return [*COMMAND, *line.split()]


def features(rows: int, width: int, domains: int, classes: int = 7) -> list[str]:
    """Writes `z.npz`, in another process, since a child's peak memory starts at its parent's."""
    return ["-c", FEATURES, "z.npz", *map(str, (rows, width, domains, classes))]


def rows(folder: Path, data: Path, each: int, scale: bool) -> Iterator[Row]:
    """Writes each row's inputs into `folder` just before it is needed."""
    yield Row("First pns.estimate, 4,096 × 2,048", ["-c", FIRST_ESTIMATE], times_itself=True)
    for cell, files in itertools.groupby(sorted(data.glob("*/*/*.jpg")), lambda f: f.parent):
        (place := folder / "photos" / cell.relative_to(data)).mkdir(parents=True)
        for file in itertools.islice(files, each):
            shutil.copy(file, place)
    first = next(folder.glob("photos/*/*/*.jpg")).relative_to(folder)
    yield Row(
        "predict on one image, ResNet-18",
        command(f"predict model {first} --overwrite"),
        command(
            f"fit {first.parents[1]} --backbone timm/resnet18.a1_in1k --method lda --out model"
        ),
    )
    yield Row("Extracting those images' features", ["-c", EXTRACTION], is_new=True)
    yield Row(
        "fit on those images, and again with --ignore",
        command("fit photos --out out"),
        again="--ignore background",
    )
    yield Row("fit on 84 photographs of 12 megapixels", command("fit large --out out"), ENLARGING)
    for name in ("fit", "score"):
        words = command(f"{name} z.npz --out out")
        yield Row(f"{name} on 5,000 × 768 features", words, features(5000, 768, 4))
    fit = command("fit z.npz --out model")
    yield Row("fit on 10,000 × 128 in 40 domains", fit, features(10_000, 128, 40))
    yield Row("score on the same", command("score z.npz --out out"))
    if not scale:
        return
    for classes in (10, 100, 1000):
        yield Row(
            f"fit on 10,000 × 64 of {classes:,} classes", fit, features(10_000, 64, 2, classes)
        )
    yield Row("fit on 100,000 × 768", fit, features(100_000, 768, 4))
    yield Row(
        "evaluate on those 100,000, a quarter unseen",
        command("evaluate model z.npz"),
        command("fit z.npz --targets 3 --out model"),
        is_new=True,
    )
    yield Row(
        "audit of the answers for those 100,000",
        command("audit z.npz --predictions predictions.csv --out out"),
        command("predict model z.npz --overwrite"),
        is_new=True,
    )
    yield Row("fit on 1,000,000 × 768", fit, features(1_000_000, 768, 4), is_new=True)


def run(checkout: Path, words: list[str], folder: Path) -> tuple[float, float, str]:
    """The seconds, the peak megabytes and the output of one process."""
    own = {"PYTHONPATH": str(checkout.absolute()), "CAUSAL_JAX_CACHE": str(folder / "cache")}
    if "--out" in words:
        shutil.rmtree(folder / words[words.index("--out") + 1], ignore_errors=True)
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *words], cwd=folder, env=os.environ | own, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(log.read())
        return seconds, usage.ru_maxrss / 1e3, log.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="domain/class/*.jpg")
    parser.add_argument("--against", type=Path, help="another checkout")
    parser.add_argument("--each", type=int, default=20, help="images from each class and domain")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--only", default="", help="run the rows whose title matches this")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows(folder := Path(scratch), arguments.data, arguments.each, arguments.scale):
            peers = [arguments.against] if arguments.against and not row.is_new else []
            for checkout in [HERE, *peers] if re.search(arguments.only, row.title) else []:
                if row.before:
                    run(checkout, row.before, folder)
                shutil.rmtree(folder / "cache", ignore_errors=True)
                line = f"{row.title:<46}{'this' if checkout == HERE else 'other':<6}"
                for turn, more in (("first", []), ("again", row.again.split())):
                    seconds, megabytes, output = run(checkout, row.words + more, folder)
                    seconds = float(output.split()[-1]) if row.times_itself else seconds
                    line += f"  {turn} {seconds:6.1f} s {megabytes:5.0f} MB"
                print(line, flush=True)


if __name__ == "__main__":
    main()
