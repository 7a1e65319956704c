import numpy as np
import pytest
from data.readers.samples import ROWS, contents, expected, put, read_quietly, tree

from causal_jax.data.readers import read
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

NUMBERS = {"eel": 0, "cat": 1, "dog": 2}


def listing(rows=ROWS, first=0):
    return "".join(f"{path} {NUMBERS[label] + first}\n" for path, label, _ in rows)


def official(folder, rows=ROWS):
    """Lists like those of PACS: labels from 1, and a test list that is the whole domain."""
    for domain in ("north", "south"):
        mine = [row for row in rows if row[2] == domain]
        for split, chosen in [("train", mine[1:]), ("crossval", mine[:1]), ("test", mine)]:
            put(folder / f"{domain}_{split}_kfold.txt", listing(chosen, 1))
    return folder


@pytest.mark.parametrize(
    "text",
    [
        listing(),
        listing(first=1),
        "\ufeff" + listing().replace("\n", "\r\n\r\n"),
        listing().replace("/", "\\").replace(" ", "\t"),
        "Training images\npath label\n" + listing() + "# end",
        "".join(f"{path} {label}\n" for path, label, _ in ROWS),
        "path label domain\n" + "".join(" ".join(row) + "\n" for row in ROWS),
    ],
    ids=["from 0", "from 1", "notepad", "backslashes", "title", "names", "three columns"],
)
def test_a_list_file(tmp_path, text):
    assert contents(read_quietly(put(tree(tmp_path) / "all.txt", text))) == expected()


def test_spaces_in_paths(tmp_path):
    rows = [(f"Real World/{label}/a 1.png", label, "Real World") for label in NUMBERS]
    source = put(tree(tmp_path, [row[0] for row in rows]) / "list.txt", listing(rows))
    assert contents(read_quietly(source)) == expected(rows)


@pytest.mark.parametrize("line", ["north/cat/2.png", "oops"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(InputError, match="line 13 of"):
        read(put(tree(tmp_path) / "all.txt", listing() + line))


def test_official_lists_give_the_parts(tmp_path):
    data = read_quietly(tree(tmp_path / "images"), splits=official(tmp_path / "lists"))
    assert contents(data) == expected()
    assert data.parts.tolist() == ([Subset.VALIDATION] + [Subset.TRAIN] * 5) * 2


def test_lists_match_through_their_own_wrapping_folder(tmp_path):
    lists = official(tmp_path / "lists", [(f"kfold/{p}", y, d) for p, y, d in ROWS])
    assert read_quietly(tree(tmp_path / "images"), splits=lists).parts.all()


def test_nested_paths_that_end_alike_stay_apart(tmp_path):
    rows = [(path.replace(f"/{y}/", f"/{y}/raw/"), y, d) for path, y, d in ROWS]
    put(tmp_path / "lists/train.txt", listing(rows[:6]))
    put(tmp_path / "lists/val.txt", listing(rows[6:]))
    data = read_quietly(tree(tmp_path / "x", [row[0] for row in rows]), splits=tmp_path / "lists")
    assert data.parts.tolist() == [Subset.TRAIN] * 6 + [Subset.VALIDATION] * 6


def test_the_list_wins_over_the_folder(tmp_path):
    rows = [("north/cat/0.png", "dog", "north"), *ROWS[1:]]
    with pytest.warns(DataWarning, match="another class: north/cat/0.png"):
        data = read(tree(tmp_path / "images"), splits=official(tmp_path / "lists", rows))
    assert contents(data) == expected(rows)


def test_images_on_one_side_only_are_named(tmp_path):
    images = tree(tmp_path / "images", ["north/cat/new.png", *(row[0] for row in ROWS[1:])])
    with pytest.warns(DataWarning) as caught:
        data = read(images, splits=official(tmp_path / "lists"))
    assert [str(w.message).split(": ")[-1] for w in caught] == ["north/cat/new.png", ROWS[0][0]]
    assert data.paths[data.parts == Subset.ANY].tolist() == ["north/cat/new.png"]


def test_lists_that_cannot_be_used(tmp_path):
    images, lists = tree(tmp_path / "images"), official(tmp_path / "lists")
    with pytest.raises(InputError, match="not a folder of split lists"):
        read(images, splits=images)
    with pytest.raises(InputError, match="name none of the examples"):
        read(tree(tmp_path / "other", ["a/b/7.png"]), splits=lists)
    put(lists / "north_crossval_kfold.txt", "")
    with pytest.raises(InputError, match=r"north_crossval_kfold.txt lists no images"):
        read(images, splits=lists)
    put(lists / "north_crossval_kfold.txt", listing(ROWS[:2], 1))
    with pytest.raises(InputError, match="listed for both validation and train"):
        read(images, splits=lists)


def test_real_pacs(real):
    data = read_quietly(real("data/PACS"), splits=real("data/PACS_splits"))
    assert (data.name, data.counts().sum(axis=1).tolist()) == ("pacs", [2048, 2344, 1670, 3929])
    assert np.bincount(data.domains[data.parts == Subset.VALIDATION]).tolist() == [
        208,
        237,
        171,
        398,
    ]
    assert [path.split("/")[1] for path in data.paths] == [data.classes[y] for y in data.labels]
