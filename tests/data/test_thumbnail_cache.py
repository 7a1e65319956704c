import dataclasses

import numpy as np
import pytest
from PIL import Image

from causal_jax._internal import cache
from causal_jax.data import decoding, screening
from causal_jax.data.images import Images

BOTH = np.arange(2)


@pytest.fixture
def files(tmp_path):
    """A large image and a small one."""
    coarse = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 9, 3), dtype=np.uint8))
    for name, size in {"large.jpg": (1000, 600), "small.jpg": (300, 200)}.items():
        coarse.resize(size).save(tmp_path / name)
    return [tmp_path / "large.jpg", tmp_path / "small.jpg"]


def screened(files, size=224):
    return screening.survey(Images(files, size))[0]


def test_a_later_run_decodes_only_the_small_image(files, monkeypatch):
    expected, decoded, opened = Images(files).thumbnails(BOTH, 32), [], decoding.opened
    screened(files).thumbnails(BOTH, 32)
    monkeypatch.setattr(decoding, "opened", lambda file: decoded.append(file) or opened(file))
    np.testing.assert_array_equal(screened(files).thumbnails(BOTH, 32), expected)
    assert decoded == files[1:]


def test_another_side_size_or_content_is_not_answered_from_the_cache(files):
    for size, side, is_flipped in [(224, 32, 0), (224, 16, 0), (40, 32, 0), (224, 32, 1)]:
        if is_flipped:
            Image.open(files[0]).rotate(180).save(files[0])
        found = screened(files, size).thumbnails(BOTH, side)
        np.testing.assert_array_equal(found, Images(files, size).thumbnails(BOTH, side))


def test_nor_are_other_levels(tmp_path):
    Image.fromarray(np.full((800, 800), 1000, np.uint16)).save(file := tmp_path / "deep.png")
    shown = [
        dataclasses.replace(screened([file]), levels=(0, white)).thumbnails([0], 8).mean()
        for white in (1000, 5000)
    ]
    assert shown == [255, 51]


def test_a_damaged_thumbnail_is_made_again_and_clearing_removes_it(files, private_cache):
    expected = screened(files).thumbnails(BOTH, 32)
    [kept] = private_cache.glob("features/*/*.npz")
    kept.write_bytes(kept.read_bytes()[:100])
    np.testing.assert_array_equal(screened(files).thumbnails(BOTH, 32), expected)
    cache.clear()
    assert not kept.exists()
