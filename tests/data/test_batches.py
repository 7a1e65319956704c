import itertools

import jax
import numpy as np
import pytest
import synthetic

from causal_jax.data import images, readers, views
from causal_jax.data.batches import Batches


def test_domains_of_any_size_share_each_batch_and_an_epoch_sees_every_example():
    data = synthetic.features("ab").take(np.r_[0:90, 90:180:9])
    rows = Batches(data, 5, seed=0).rows(0, 18)
    assert (data.domains[rows] == np.tile([0, 1], 5)).all()
    assert sorted(rows[:, 0::2].ravel()) == list(range(90))
    assert np.bincount(rows[:, 1::2].ravel())[90:].tolist() == [9] * 10


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_depends_only_on_the_seed_and_the_step(seed):
    data = synthetic.images(channels=3)
    whole = Batches(data, 3, seed, augmented=True).load(0, 30)
    later = Batches(data, 3, seed, augmented=True).load(25, 1)
    for part, alone in zip(whole[:3], later[:3], strict=True):
        np.testing.assert_array_equal(alone, part[25:26])
    assert len(np.unique(whole[2].reshape(180, -1), axis=0)) == 180


def test_a_table_of_features_gives_each_batch_its_rows_and_has_one_shape_for_any_data():
    for size, steps in itertools.product((40, 360), (1, 10, 30)):
        data = synthetic.features().take(np.random.default_rng(0).permutation(360)[:size])
        for batches in (Batches(data, 4, seed) for seed in range(2)):
            loaded, rows = batches.load(3, steps), batches.rows(3, steps)
            assert loaded.table.shape == (rows.size, data.inputs.shape[1])
            found = np.asarray(loaded.table)[loaded.inputs[:, : rows.shape[1]]]
            np.testing.assert_array_equal(found, data.inputs[rows])


def test_files_that_fit_in_memory_are_decoded_once(tmp_path, monkeypatch):
    data = readers.read(synthetic.write_folder(tmp_path, synthetic.images(each=2)))
    kept = data.with_inputs(data.inputs.resized(8).decoded_once())
    first = Batches(kept.only("ab"), 6, 0).load(0, 1)
    monkeypatch.delattr(images, "decode")
    np.testing.assert_array_equal(Batches(kept.only("ab"), 6, 0).load(0, 1)[0], first[0])


def test_pairing_gives_every_anchor_a_positive_among_many_classes():
    data = synthetic.features("abc", each=3, classes=[f"c{i}" for i in range(126)])

    def with_positive(paired):
        labels = data.labels[Batches(data, 32, 0, paired=paired).rows(0, 5)]
        return ((labels[:, :, None] == labels[:, None]).sum(axis=2) > 1).mean()

    assert with_positive(False) < 0.7
    assert with_positive(True) == 1


@pytest.mark.parametrize("channels", [1, 3])
def test_views_stay_in_range_and_differ_for_copies_of_one_image(channels):
    copies = synthetic.images(channels=channels).inputs[[0] * 16] / 255
    seen = np.asarray(jax.jit(views.random_view)(jax.random.key(0), copies, views.WARP))
    assert seen.shape == copies.shape
    assert 0 <= seen.min() < seen.max() <= 1
    assert len(np.unique(seen.sum(axis=(1, 2, 3)))) == 16
