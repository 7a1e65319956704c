"""A large image is decoded once, and reads as it would have without the store."""

import numpy as np
import pytest
from PIL import Image

from causal_jax.commands import stages
from causal_jax.data import decoding, screening
from causal_jax.data.images import Images
from causal_jax.data.record import Dataset


@pytest.fixture
def files(tmp_path):
    rng, files = np.random.default_rng(0), [tmp_path / f"{row}.png" for row in range(4)]
    for file, side in zip(files, (300, 8, 260, 240), strict=True):
        Image.fromarray(rng.integers(256, size=(side, side + 9, 3), dtype=np.uint8)).save(file)
    return files


def checked(files, size):
    data = Dataset.from_arrays(Images(files), [0, 1, 0, 1], [0] * 4)
    return stages.check(data, False, size=size).data.inputs


def by_pillow(files, size):
    return [Image.open(file).resize((size, size), Image.Resampling.BILINEAR) for file in files]


@pytest.mark.parametrize("size", [32, 224])
def test_only_small_files_are_decoded_again(files, size, monkeypatch, tmp_path):
    images, decoded, opened = checked(files, size), [], decoding.opened
    monkeypatch.setattr(decoding, "opened", lambda *a: decoded.append(a[0]) or opened(*a))
    found = images.resized(size).take([3, 1, 0, 2])[range(4)]
    assert decoded == [files[1]]
    np.testing.assert_array_equal(found, by_pillow([files[row] for row in (3, 1, 0, 2)], size))
    np.testing.assert_array_equal(images.resized(20)[range(4)], by_pillow(files, 20))
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(tmp_path / "another"))
    assert screening.survey(Images(files))[0].facts.tobytes() == images.facts.tobytes()


def test_a_cache_that_cannot_be_written_costs_only_time(files, monkeypatch):
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(files[0] / "below a file"))
    np.testing.assert_array_equal(checked(files, 32).resized(32)[range(4)], by_pillow(files, 32))
