import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from causal_jax.data import augment

IMAGE = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
PICTURE = Image.fromarray(IMAGE)


def changed(crop=(0, 0, 1, 1), jitter=(0, 0, 0, 0), grey=0):
    return np.asarray(augment.apply(IMAGE[None], np.array([[*crop, *jitter, grey]], "f4"))[0])


def test_a_crop_a_flip_and_grey_are_pillows():
    crop = PICTURE.resize((16, 16), Image.Resampling.BILINEAR, box=(4, 2, 16, 12))
    np.testing.assert_allclose(changed((2 / 16, 4 / 16, 10 / 16, 12 / 16)), crop, atol=1.5)
    np.testing.assert_allclose(changed((0, 1, 1, -1)), IMAGE[:, ::-1], atol=0.01)
    np.testing.assert_allclose(changed(grey=1), PICTURE.convert("L").convert("RGB"), atol=1)


@pytest.mark.parametrize(("at", "kind"), list(enumerate(["Brightness", "Contrast", "Color"])))
def test_jitter_is_pillows(at, kind):
    expected = getattr(ImageEnhance, kind)(PICTURE).enhance(1.25)
    np.testing.assert_allclose(changed(jitter=0.25 * np.eye(4)[at]), expected, atol=1.5)


def test_the_hue_turns_as_in_hsv():
    colours = (colorsys.rgb_to_hsv(*pixel) for pixel in IMAGE.reshape(-1, 3).astype(float))
    expected = [colorsys.hsv_to_rgb((h - 0.2) % 1, s, v) for h, s, v in colours]
    np.testing.assert_allclose(changed(jitter=(0, 0, 0, -0.2)).reshape(-1, 3), expected, atol=0.01)


@pytest.mark.parametrize("aspect", [1, 16 / 9, 9 / 16, 5])
def test_a_crop_stays_inside_and_is_never_squashed(aspect):
    top, left, height, width = augment.draw(np.random.default_rng(0), np.full(999, aspect)).T[:4]
    assert (abs(np.log(aspect * abs(width) / height)) <= np.log(4 / 3) + 1e-5).all()
    assert (abs(np.array([top, top + height, left, left + width]) - 0.5) <= 0.5 + 1e-6).all()
    assert 0.4 < (width < 0).mean() < 0.6
    if aspect == 5:
        np.testing.assert_allclose(left + width / 2, 0.5, atol=1e-6)
