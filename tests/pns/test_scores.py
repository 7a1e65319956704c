import dataclasses
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from pns import oracle

from causal_jax import pns
from causal_jax.errors import InputError

VERSION_1 = Path(__file__).parent / "fixtures" / "scores_v1.npz"


def test_saving_and_loading_changes_nothing(tmp_path):
    scores = pns.estimate(jax.random.key(0), *oracle.problem(), segments=oracle.SCATTERED)
    scores.save(tmp_path / "new" / "scores")
    loaded = pns.Scores.load(tmp_path / "new" / "scores")
    assert_equal(dataclasses.asdict(loaded), dataclasses.asdict(scores))
    assert loaded.domains == (0, 1, 2)


def test_format_version_1_opens():
    """The file holds the worked case with a third, unread feature, in two domains."""
    scores = pns.Scores.load(VERSION_1)
    assert (scores.domains, scores.method) == (("north", "süd"), "exact")
    assert scores.segments == ("shape", "colour", "texture")
    assert_allclose(scores.sf, [[0, 0.5, 0.5]] * 2)
    assert_allclose(scores.by_class.nc, [[[0.5, 1, 1]] * 2] * 2)
    assert pns.intervals(scores).top_frequency(1).argmax() == 0


def test_files_that_are_not_readable_scores_say_why(tmp_path):
    whole = VERSION_1.read_bytes()
    (tmp_path / "cut.npz").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.npz").touch()
    np.savez(tmp_path / "features.npz", features=np.zeros(3))
    np.savez(tmp_path / "later.npz", format_version=2)
    np.savez(tmp_path / "pickled.npz", format_version=1, about=np.array([{}]))
    for name, message in {
        "absent": "no scores file",
        "cut": "damaged",
        "empty": "damaged",
        "pickled": "Python objects",
        "features": "no format version",
        "later": "upgrade causal-jax",
    }.items():
        with pytest.raises(InputError, match=message):
            pns.Scores.load(tmp_path / f"{name}.npz")
