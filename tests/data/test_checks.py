import dataclasses

import numpy as np
import pytest
from data.readers.samples import ROWS, contents, expected, hub_parquet, png, put, tree

from causal_jax.data import checks, decoding, images, screening
from causal_jax.data.readers import read
from causal_jax.data.record import Dataset
from causal_jax.errors import DataWarning, InputError


def test_all_unreadable_files_are_listed_at_once_and_can_be_skipped(tmp_path):
    put(tree(tmp_path) / "north/cat/cut.png", png("")[:45])
    put(tmp_path / "north/dog/empty.jpg", b"")
    (tmp_path / "south/eel/dangling.png").symlink_to(tmp_path / "absent")
    listing = r"3 of 15 images.*\n  north/cat/cut.png: .+\n.*empty.jpg: .+\n.*dangling.png: No such"
    with pytest.raises(InputError, match=listing):
        checks.screen(read(tmp_path))
    with pytest.warns(DataWarning, match=listing):
        assert contents(checks.screen(read(tmp_path), skip_unreadable=True)) == expected()


def test_a_source_of_bytes_that_fails_is_listed_like_a_damaged_file(tmp_path):
    class Gone:
        def read_bytes(self):
            raise OSError("it is gone")

    good = put(tmp_path / "good.png", png(""))
    assert screening.survey(images.Images([good, Gone()]))[1] == {1: "it is gone"}


def test_skipping_never_loses_a_whole_domain(tmp_path):
    put(tree(tmp_path) / "west/cat/0.png")
    with pytest.raises(InputError, match="no image can be read in west"):
        checks.screen(read(tmp_path), skip_unreadable=True)


def test_a_good_file_is_decoded_again_only_when_it_changes(tmp_path, monkeypatch):
    folder, table = tree(tmp_path / "photos"), hub_parquet(tmp_path / "t.parquet")
    for source in (folder, table):
        checks.screen(read(source))
    decoded, opened = [], decoding.opened
    monkeypatch.setattr(decoding, "opened", lambda *a: decoded.append(a[0]) or opened(*a))
    changed = put(folder / ROWS[3][0])
    assert list(screening.survey(read(folder).inputs)[1]) == [3]
    assert not screening.survey(read(table).inputs)[1]
    assert list(map(str, decoded)) == [str(changed)]


def test_the_same_image_in_two_domains_or_classes(tmp_path):
    put(tree(tmp_path) / "south/cat/copy.png", png("north/cat/1.png"))
    put(tmp_path / "north/eel/copy.png", png("north/dog/0.png"))
    across, labels = checks.concerns(read(tmp_path))[:2]
    assert "two domains, north and south (1 duplicate, such as north/cat/1.png and south/" in across
    assert "two different labels (1 duplicate, such as north/dog/0.png and north/eel/" in labels


def dataset(counts):
    domains, labels = np.repeat(np.indices(np.shape(counts)).reshape(2, -1), np.ravel(counts), 1)
    return Dataset.from_arrays(np.arange(len(labels))[:, None], labels, domains)


def test_sound_data_raises_no_concern():
    data = dataset([[5, 5], [5, 9]])
    assert checks.concerns(data) == []
    assert checks.review(data).data.groups is None


def test_classes_too_small_to_split():
    (concern,) = checks.concerns(dataset([[5, 5], [4, 9]]))
    assert concern.startswith("domain 1 has classes too small to split")
    assert concern.endswith(": 0 (4)")


def test_labels_from_zero_in_one_domain_and_from_one_in_another():
    assert (
        "start at 0 in domain 1 and at 1 in domain 0"
        in checks.concerns(dataset([[0, 5, 5], [5, 5, 0]]))[0]
    )


@pytest.mark.parametrize("seed", range(6))
def test_groups_are_what_copies_and_given_groups_connect(seed):
    values, given = np.random.default_rng(seed).integers(0, 30, (2, 20))
    data = Dataset.from_arrays(values[:, None], np.zeros(20))
    linked = values[:, None] == values
    if seed % 2:
        data, linked = dataclasses.replace(data, groups=given), linked | (given[:, None] == given)
    groups = checks.review(data)[0].groups
    np.testing.assert_array_equal(groups[:, None] == groups, np.linalg.matrix_power(linked, 20))
