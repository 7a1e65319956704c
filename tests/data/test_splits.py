import dataclasses

import numpy as np
import pytest
import synthetic

from causal_jax.data import splits
from causal_jax.data.record import Subset
from causal_jax.errors import InputError

DATA = dataclasses.replace(synthetic.features(each=10), paths=np.arange(120))


def test_the_protocols_cover_every_way_to_split():
    pairs = splits.two_to_two("abcd")
    assert ["".join(s.sources + s.targets) for s in pairs] == [
        "abcd",
        "acbd",
        "adbc",
        "bcad",
        "bdac",
        "cdab",
    ]
    assert [s.targets for s in splits.leave_one_out("abc")] == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ({"targets": ["z"]}, "unknown domain"),
        ({"targets": list("abcd")}, "no domain is left"),
        ({"sources": ["a"], "targets": ["a"]}, "both"),
    ],
)
def test_a_bad_split_is_refused(sides, message):
    with pytest.raises(InputError, match=message):
        splits.given(tuple("abcd"), **sides)


@pytest.mark.parametrize("seed", range(3))
def test_a_fifth_of_each_cell_is_held_out_and_no_target_gets_in(seed):
    found = splits.split_sources(DATA, ["b", "d"], seed)
    assert (found.validation.counts() == 2).all()
    assert sorted([*found.train.paths, *found.validation.paths]) == [
        *range(30, 60),
        *range(90, 120),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_versions_of_one_original_stay_on_one_side(seed):
    found = splits.split_sources(dataclasses.replace(DATA, groups=np.arange(120) % 30), "abc", seed)
    assert len(found.validation) == 18
    assert not set(found.train.groups) & set(found.validation.groups)


def test_a_datasets_own_parts_win():
    parts = np.tile([Subset.TRAIN, Subset.VALIDATION, Subset.TEST], 40)
    data = dataclasses.replace(DATA, parts=parts)
    found = splits.split_sources(data, ["a"], 0)
    sides = found.train, found.validation, splits.evaluation_set(data, "b")
    assert [set(side.paths % 3) for side in sides] == [{0}, {1}, {2}]


def test_a_domain_too_small_to_split_is_trained_on_whole():
    found = splits.split_sources(DATA.take(np.r_[0, 10, 30:60]), ["a", "b"], 0)
    assert found.train.counts().tolist() == [[1, 1, 0], [8, 8, 8]]
    assert found.validation.domain_names == ("b",)


def test_the_folds_of_an_audit_keep_each_patient_whole():
    data = dataclasses.replace(synthetic.features(), groups=np.arange(360) // 4)
    folds = splits.deal(data, 5, 0).reshape(-1, 4)
    assert (folds == folds[:, :1]).all() and set(folds.flat) == set(range(5))
