import dataclasses

import numpy as np
import pytest
from data.readers.samples import put, read_quietly

from causal_jax.data import model_inputs
from causal_jax.data.readers import read
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Dataset
from causal_jax.errors import InputError

GOOD = {"features": np.eye(3, dtype=np.float16), "labels": [10, 2, 10], "domains": ["b", "a", "a"]}


def saved(folder, **changes):
    np.savez(folder / "f.npz", **{k: v for k, v in (GOOD | changes).items() if v is not None})
    return folder / "f.npz"


@pytest.mark.parametrize(
    "labels", [[10, 2, 10], [10.0, 2, 10], [[10], [2], [10]], [b"10", b"2", b"10"]]
)
def test_rows_keep_their_order(tmp_path, labels):
    data = read_quietly(saved(tmp_path, labels=labels))
    assert (data.classes, data.labels.tolist()) == (("2", "10"), [1, 0, 1])
    assert (data.domain_names, data.domains.tolist()) == (("a", "b"), [1, 0, 0])
    np.testing.assert_array_equal(data.inputs, np.eye(3, dtype=np.float32), strict=True)


def test_no_domains_are_one_domain(tmp_path):
    assert read_quietly(saved(tmp_path, domains=None)).domain_names == ("all",)


def test_a_column_that_may_be_the_domains_is_not_passed_over(tmp_path):
    with pytest.warns(UserWarning, match="no array named domains.*sites"):
        read(saved(tmp_path, domains=None, sites=["b", "a", "a"]))


def test_arrays_of_images(tmp_path):
    data = read_quietly(saved(tmp_path, features=np.ones((3, 4, 4), np.uint8)))
    assert data.inputs.shape == (3, 4, 4, 1)


def test_a_features_file_of_format_1_opens_whole(tmp_path):
    data = Dataset.from_arrays(np.eye(3), ["a", "b", "A"], paths=["x", "y", "z"], name="Mine")
    data = dataclasses.replace(data, parts=np.int8([1, 2, 3]), groups=np.array([5, 5, 1]))
    data = data.take(np.array([2, 1]))
    stored = {name: vars(data)[name] for name in ("name", "classes", "paths", "parts", "groups")}
    stored |= {"labels": ["A", "b"], "domains": ["all"] * 2, "domain_names": ["all"]}
    np.savez(tmp_path / "f.npz", format_version=1, features=data.inputs, **stored)
    np.testing.assert_equal(vars(read_quietly(tmp_path / "f.npz")), vars(data))
    found = model_inputs.gather(tmp_path / "f.npz", Options(labelled=False), False)
    np.testing.assert_equal(found, (data.paths.tolist(), data.inputs))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "no array named 'labels', only features, domains"),
        ({"labels": [1, 2]}, "3 inputs but 2 labels"),
        ({"domains": ["a"]}, "3 inputs but 1 domains"),
        ({"labels": np.array(["a", 1, None], object)}, "Python objects"),
        ({"features": np.diag([1, np.nan, 1])}, "NaN or infinite in 1 rows, first in row 1"),
        ({"parts": [1, 2, 9]}, "parts must be"),
        ({"format_version": 99}, "upgrade causal-jax"),
    ],
)
def test_errors_name_the_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, **changes))


def test_damaged_files(tmp_path):
    path = saved(tmp_path)
    with pytest.raises(InputError, match="cut short"):
        read(put(path, path.read_bytes()[:300]))
    with pytest.raises(InputError, match="git lfs pull"):
        read(put(path, "version https://git-lfs.github.com/spec/v1\n"))


def test_many_labels_may_have_any_names_and_one_can_be_chosen(tmp_path):
    path = saved(tmp_path, labels=[[1, 1], [0, 1], [1, 0]], label_names=["Mass, left", "Drain"])
    assert read(path).tasks == ("Mass, left", "Drain")
    assert read(path, columns=["label=Drain"]).labels.tolist() == [1, 1, 0]
