"""What a training loop of one's own is given."""

import numpy as np
import pytest
import synthetic
from sklearn.linear_model import LogisticRegression
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def test_under_the_weights_another_library_learns_nothing_from_the_cue():
    data = synthetic.cued((0.9, 0.9, 0.5), each=400)
    found = causal_jax.training_set(data, ignore="column:cue", targets="c")
    assert len(found) == 1600
    plain, weighed = (
        LogisticRegression().fit(found.inputs, found.labels, weights).coef_[0, 1]
        for weights in (None, found.weights)
    )
    assert abs(weighed) < 0.1 < 0.5 < plain
    with pytest.raises(InputError, match="has a mask"):
        found.masks([0])
    with pytest.raises(InputError, match="pass `ignore`"):
        causal_jax.training_set(data)


def test_each_class_is_seen_with_the_stamp_and_without_it(tmp_path):
    folder = synthetic.write_folder(tmp_path / "d", synthetic.stamped(1.0, each=40))
    tiny = str(write_tiny_backbone(tmp_path / "tiny", "dinov2"))
    found = causal_jax.training_set(folder, ignore="mark", backbone=tiny, size=48)
    is_stamp = (found.inputs[np.arange(len(found))] == 255).all(axis=3)
    has, is_crossed = is_stamp.sum(axis=(1, 2)) > 20, found.hosts != np.arange(len(found))
    for label in (0, 1):
        assert has[is_crossed & (found.labels == label)].mean() == pytest.approx(0.5, abs=0.05)
    assert np.ptp(found.offsets[is_crossed]) < 1e-6
    assert found.masks(range(80))[is_stamp[:80]].mean() > 0.95
    image, label, offsets = found[len(found) - 1]
    assert (image.shape, offsets.shape) == ((48, 48, 3), (2,))
    assert found.classes[label] in found.names[-1]
