"""Folders, tables and columns as public datasets and their users have them."""

import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.readers.samples import colour, contents, put, tree

import causal_jax
from causal_jax.data import readers
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
FILES = [f"images/{number:03}.png" for number in range(6)]
LABELS = ["ill", "well"] * 3
TRUTH = sorted((colour(file), label, "all") for file, label in zip(FILES, LABELS, strict=True))


def table(root, header, row, name="labels.csv", encoding="utf-8"):
    lines = [header, *(row(i) for i in range(6))]
    return put(tree(root, FILES) / name, "\n".join(lines).encode(encoding))


@pytest.mark.parametrize(
    "layout", ["{d}/images/{c}", "images/{d}/{c}", "x/y/{d}/{c}/imgs", "{d}/data/train/{c}"]
)
def test_wrapping_is_stepped_over_at_any_depth(tmp_path, layout):
    rows = [(f"{layout.format(d=d, c=c)}/0.png", c, d) for d in ("a", "b") for c in ("ill", "well")]
    data = readers.read(tree(tmp_path, [path for path, _, _ in rows]))
    assert contents(data) == sorted((colour(path), c, d) for path, c, d in rows)


@pytest.mark.parametrize("folders", [("train", "test"), ("images", "masks")])
def test_splits_and_masks_are_never_classes_and_a_pattern_gives_them(tmp_path, folders):
    tree(tmp_path, [f"{f}/{c}_{n}.png" for f in folders for c in ("sea_lion", "eel") for n in "01"])
    with pytest.raises(InputError, match="--column label="):
        readers.read(tmp_path)
    assert readers.read(tmp_path, columns={"label": "{}_*.png"}).classes == ("eel", "sea_lion")


@pytest.mark.parametrize("kind", ["csv", "tsv", "jsonl", "parquet", "xlsx"])
def test_a_table_beside_the_images_is_used_even_if_names_lack_folder_and_extension(tmp_path, kind):
    rows = [{"image_name": f"{i:03}", "target": label} for i, label in enumerate(LABELS)]
    file, cells = (
        tree(tmp_path, FILES) / f"metadata.{kind}",
        [[*rows[0]], *([*r.values()] for r in rows)],
    )
    if kind == "jsonl":
        file.write_text("\n".join(map(json.dumps, rows)))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), file)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        list(map(book.active.append, cells))
        book.save(file)
    else:
        file.write_text("\n".join((",", "\t")[kind == "tsv"].join(row) for row in cells))
    assert contents(readers.read(tmp_path)) == contents(readers.read(file)) == TRUTH


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("labels.csv", "image,ill,well", lambda i: f"{FILES[i]},{1 - i % 2}.0,{i % 2}.0"),
        ("labels.csv", "path,x,y,diagnosis", lambda i: f"{FILES[i]},1,{i},{LABELS[i]}"),
        ("labels.csv", "path,label,note", lambda i: f"{FILES[i]},{LABELS[i]},{'a' * 200_000}"),
        ("boxes.txt", "", lambda i: f"{FILES[i]}\t{LABELS[i]}\t0\t0\t9\t9"),
    ],
    ids=["one-hot", "coordinates", "a long cell", "a list with more fields"],
)
def test_the_labels_are_found(tmp_path, name, header, row):
    table(tmp_path, header, row, name)
    assert contents(readers.read(tmp_path)) == TRUTH


def test_a_sample_submission_holds_no_labels(tmp_path):
    table(tmp_path, "path,label", lambda i: f"{FILES[i]},{LABELS[i]}", "train.csv")
    put(tree(tmp_path, ["test/9.png"]) / "sample_submission.csv", "path,label\ntest/9.png,ill")
    assert contents(readers.read(tmp_path)) == TRUTH


def test_two_candidates_for_a_role_are_both_named_and_the_flag_chooses(tmp_path):
    file = table(tmp_path, "path,label,hospital,site", lambda i: f"{FILES[i]},{LABELS[i]},H,arm")
    with pytest.warns(DataWarning, match="'site' and 'hospital'.*--column domain=hospital"):
        readers.read(file)
    data = readers.read(file, columns=["domain=hospital"])
    assert (data.domain_names, data.column("site")[0]) == (("H",), "arm")
    with pytest.raises(InputError, match="only 'path', 'label', 'hospital', 'site'"):
        readers.read(file, columns=["label=finding"])


def test_splits_may_be_numbers_or_longer_names_and_an_unknown_one_is_left_out(tmp_path):
    splits = ["0", "1", "2", "id_val", "ood_test", "extra"]
    file = table(tmp_path, "path,label,split", lambda i: f"{FILES[i]},{LABELS[i]},{splits[i]}")
    with pytest.warns(DataWarning, match="left out 1 row.*'extra'"):
        data = readers.read(file)
    assert data.parts[np.argsort(data.paths)].tolist() == [
        Subset.TRAIN,
        *[Subset.VALIDATION, Subset.TEST] * 2,
    ]


def test_names_stay_as_typed(tmp_path):
    file = table(tmp_path, "path,label", lambda i: f"{FILES[i]},{['042', '42', 'Inf'][i % 3]}")
    assert sorted(readers.read(file).classes) == ["042", "42", "Inf"]


def test_an_encoding_that_is_not_unicode_is_named_and_can_be_given(tmp_path):
    file = table(tmp_path, "path,label", lambda i: f"{FILES[i]},{'猫犬'[i % 2]}", encoding="cp932")
    with pytest.warns(DataWarning, match="Windows-1252.*--encoding"):
        readers.read(file)
    assert sorted(readers.read(file, encoding="cp932").classes) == ["犬", "猫"]


def test_folders_nested_past_the_limit_are_refused_with_it(tmp_path):
    tree(tmp_path, ["a/0.png", "b/" * 300 + "0.png"])
    with pytest.raises(InputError, match="more than 100 deep"):
        readers.read(tmp_path)


def test_inspect_says_how_it_read_and_no_name_steers_the_terminal(command, tmp_path):
    table(tmp_path / "d", "file,kind,site", lambda i: f"{FILES[i]},{LABELS[i]}\x1b[2J,{i % 2}")
    code, shown = command("inspect d --column label=kind")
    assert code == 0
    assert "the label from 'kind'" in shown
    assert "The domain alone gives the class 100%" in shown
    assert "\x1b" not in shown + command("fit d --column label=kind --targets \x1b[2J --out r")[0]


def test_predict_takes_a_manifest_with_or_without_labels(tmp_path):
    file = table(tmp_path, "path,label", lambda i: f"{FILES[i]},{LABELS[i]}")
    model = causal_jax.fit(file, method="erm", backbone="none", size=8, steps=2)
    bare = put(tmp_path / "bare.csv", "\n".join(["path", *FILES]))
    assert (
        model.predict(file).paths == model.predict(bare).paths == [str(tmp_path / f) for f in FILES]
    )
