"""An answer goes to the example that it is about, or to none."""

from pathlib import Path

import pytest
import synthetic

from causal_jax.data import readers
from causal_jax.data.readers.answers import read_answers
from causal_jax.errors import InputError


@pytest.fixture
def answered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("new", 0), ("twin", 0), ("old", 1)):
        synthetic.write_folder(Path(name), synthetic.images("a", each=1, seed=seed))

    def answers(path, data="new/a"):
        Path("answers.csv").write_text(f"path,label\n{path},dog\n")
        found, _ = read_answers(Path("answers.csv"), readers.read(data), None, data)
        return [row.argmax() if row.max() > 0 else -1 for row in found]

    return answers


@pytest.mark.parametrize("start", ["", "a/", "./new/a/", "twin/a/", "/srv/photos/", "D:\\new\\a\\"])
def test_any_spelling_of_the_same_image_is_matched(answered, start):
    assert answered(f"{start}cat/0000.png") == [1, -1, -1]


@pytest.mark.parametrize("start", ["old/a/", "gone/", "/srv/old/a/", "/srv/train/"])
def test_another_image_with_the_same_ending_is_not(answered, start):
    with pytest.raises(InputError, match="names one example"):
        answered(f"{start}cat/0000.png")


def test_a_row_of_another_features_file_is_not(answered):
    synthetic.write_features("f.npz", synthetic.features("a", each=1))
    assert answered("/srv/f.npz#1", "f.npz") == [-1, 1, -1]
    with pytest.raises(InputError, match="names one example"):
        answered("g.npz#1", "f.npz")
