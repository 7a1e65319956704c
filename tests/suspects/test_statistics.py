"""What single suspects measure, and how they are swapped."""

import dataclasses

import numpy as np
import pytest
import synthetic
from PIL import Image
from scipy import ndimage

from causal_jax.algorithms.linear import Scaling
from causal_jax.data.statistics import STATISTICS, measure
from causal_jax.suspects import Context, registry
from causal_jax.suspects.domain_cue import DomainCue
from causal_jax.suspects.mark import Mark
from causal_jax.suspects.pasting import swap_of_region
from causal_jax.suspects.statistic import Statistic


def test_the_domain_cue_is_what_least_squares_leaves_of_uneven_and_missing_cells():
    data = synthetic.features().take(np.r_[0:10, 30:90, 95:130, 180:300, 340:360])
    scaling, counts = Scaling.of(data.inputs, embedded=False), data.counts()
    z, cells = scaling(data.inputs), np.argwhere(counts > 0)
    design = np.c_[np.eye(4)[data.domains], np.eye(3)[data.labels]]
    rest = z - design @ np.linalg.lstsq(design, z)[0]
    means = [rest[(data.domains == d) & (data.labels == c)].mean(axis=0) for d, c in cells]
    expected = np.linalg.svd(np.sqrt(counts[counts > 0])[:, None] * means)[2][:2]
    unseen = dataclasses.replace(data, numbers=np.arange(len(data)) + 1000)
    found = DomainCue(data, embedded=False).values(unseen)
    np.testing.assert_allclose(abs(found), abs(z @ expected.T), atol=1e-3)


@pytest.mark.parametrize("name", ["brightness", "colour", "sharpness"])
def test_a_swap_gives_an_image_its_donors_statistic(name):
    data = synthetic.stamped(0.5, each=10)
    data.inputs[::2] = data.inputs[::2] * np.array([0.5, 0.6, 0.8])
    if name == "sharpness":
        data.inputs[::2] = ndimage.gaussian_filter(data.inputs[1::2], (0, 1.2, 1.2, 0))
    suspect = Statistic(name, data)
    values = suspect.values(data)
    high, low = values[:, 0].argmax(), np.argsort(values[:, 0])[5]
    made = measure(Image.fromarray(suspect.swap(data).images(high, low)))
    assert made[STATISTICS[name][0]] == pytest.approx(
        values[low, 0], abs=0.2 * float(np.ptp(values[:, 0]))
    )


def test_an_overlay_is_found_anywhere_in_the_frame_and_none_is_invented():
    [mark] = Mark.find(Context(data := synthetic.stamped(0.95, each=50)))
    fresh = synthetic.stamped(0.5, each=30, seed=1)
    has = fresh.columns["stamp"] == "1"
    assert mark.reason and (mark.values(fresh).any(axis=1) == has).all()
    is_stamp, masks = (fresh.inputs == 255).all(axis=3), mark.masks(fresh)
    assert masks[is_stamp].mean() > 0.98 and masks[has].mean() < 0.25
    assert list(Mark.find(Context(synthetic.scenes(each=50)))) == []
    unlinked = dataclasses.replace(data, labels=np.arange(len(data)) % 2)
    assert list(Mark.find(Context(unlinked))) == []


def test_a_swapped_region_neither_covers_nor_brings_what_is_spared():
    pixels = np.stack([np.full((32, 32, 3), level, np.uint8) for level in (10, 200)])
    pixels[0, 4:12, 4:12], pixels[1, 20:28, 20:28] = 60, 255
    data = dataclasses.replace(synthetic.images("a").take(np.arange(2)), inputs=pixels)

    def objects(some):
        return np.isin(some.inputs[..., 0], (60, 255))

    swap = swap_of_region(lambda some: ~objects(some), data, "", objects)
    swap.prepare(np.arange(2))
    assert np.unique(swap.images(0, 1), return_counts=True)[1].tolist() == [3 * 64, 3 * 960]
    assert np.unique(swap.images(0, 1)).tolist() == [60, 200]


def test_a_small_stamp_does_not_pass_for_sharpness():
    smooth = np.array(Image.fromarray(synthetic.stamped(0, each=1).inputs[1]).resize((224, 224)))
    plain = measure(Image.fromarray(smooth))[1]
    smooth[5:17, 5:17] = synthetic.STAMP
    assert measure(Image.fromarray(smooth))[1] == pytest.approx(plain, abs=0.1)


def test_an_answer_about_one_overlay_does_not_cover_a_new_one(monkeypatch):
    [answer] = registry.signed(list(Mark.find(Context(synthetic.stamped(0.95, each=50)))))
    assert registry.found(answer, Context(synthetic.stamped(0.95, each=50, seed=1)))
    monkeypatch.setattr(synthetic, "STAMP", np.rot90(synthetic.STAMP))
    assert registry.found(answer, Context(synthetic.stamped(0.95, each=50, seed=1))) is None
