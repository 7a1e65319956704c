import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from causal_jax.data import decoding, screening, workers
from causal_jax.data.images import Images
from causal_jax.data.resized_store import ResizedStore


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Too few for helpers, until a test lowers `MIN_FILES`."""
    monkeypatch.setattr(workers, "MIN_CORES", 1)
    monkeypatch.setattr(workers, "MAX_HELPERS", 2)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    rng, names = (
        np.random.default_rng(0),
        [tmp_path / f"{n}.{e}" for n in "abc" for e in ("png", "jpg")],
    )
    for name in names:
        Image.fromarray(rng.integers(0, 256, (*rng.integers(20, 400, 2), 3), np.uint8)).save(name)
    Image.fromarray(rng.integers(0, 4096, (30, 30), np.uint16)).save(names[0])
    return names


def read(files):
    images, bad = screening.survey(Images(files, 224, resized_store=ResizedStore(224)))
    return (
        images.facts.tobytes(),
        bad,
        [images.resized(s)[[1, 2, 3, 4, 5, 0]].tobytes() for s in (224, 9)],
    )


def test_helpers_give_what_threads_do_and_name_the_same_faults(files, monkeypatch, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"no image")
    expected, here, opened = (
        read(files := [*files, broken, tmp_path / "gone.png"]),
        [],
        decoding.opened,
    )
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(tmp_path / "another"))
    monkeypatch.setattr(workers, "MIN_FILES", 1)
    monkeypatch.setattr(decoding, "opened", lambda file: here.append(str(file)) or opened(file))
    assert read(files) == expected and set(expected[1]) == {6, 7}
    assert len(here) <= 2  # Those that were left alone in their task.
    with pytest.raises(decoding.UnreadableImage, match=r"broken\.jpg: it is empty, damaged"):
        Images(files)[[6, 0, 1, 2]]


def test_a_script_needs_no_guard_outlives_its_helpers_and_leaves_none(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import operator, os\nfrom causal_jax.data import workers\nworkers.MAX_HELPERS = 2\n"
        "pids = workers.each(operator.call, [os.getpid] * 2, True)\n"
        "os.kill(pids[0], 9)\n"
        "print(*pids, os.getpid(), sum(workers.each(abs, range(-4, 1), True)))"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    *helpers, own, total = map(int, done.stdout.split())
    assert total == 10 and own not in helpers and not done.stderr
    for helper in helpers:
        with pytest.raises(ProcessLookupError):
            os.kill(helper, 0)
