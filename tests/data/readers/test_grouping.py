"""What the data shows to belong together is one group, and nothing is reread in silence."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from causal_jax.data import checks, decoding, readers
from causal_jax.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
WHO = np.arange(240) // 8


def features(folder, labels=WHO % 2, **columns):
    z = np.random.default_rng(0).normal(size=(len(labels), 4))
    np.savez(folder / "data.npz", features=z, labels=labels, **columns)
    return readers.read(folder / "data.npz")


def write(root, names):
    rng = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).save(root / name)
    return root


def table(root, header, rows):
    with (root / "metadata.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return root


def same_partition(first, second):
    return len({*zip(first, second, strict=True)}) == len({*first}) == len({*second})


@pytest.mark.parametrize("name", ["MRN", "seq_id", "StudyInstanceUID", "Video Name", "zz"])
@pytest.mark.parametrize("cells", [WHO + 500, np.char.add("x", WHO.astype(str))])
def test_a_column_of_groups_is_one_whatever_it_is_called(tmp_path, name, cells):
    data = features(tmp_path, **{name: cells})
    assert same_partition(data.groups, WHO) and name not in data.columns


def test_several_columns_of_groups_are_joined(tmp_path):
    data = features(tmp_path, lesion_id=np.arange(240) // 2, mrn=WHO)
    assert same_partition(data.groups, WHO)


def test_conditions_that_many_rows_share_make_no_groups(tmp_path):
    rng = np.random.default_rng(1)
    columns = {"age": rng.integers(20, 90, 240), "camera_id": WHO % 3, "species": WHO}
    columns |= {"taken": np.char.add("2020-01-", WHO.astype(str)), "dose": WHO / 7}
    data = features(tmp_path, **columns)
    assert data.groups is None and checks.review(data).data.columns.keys() >= {"age", "species"}


def test_subclasses_on_both_sides_of_a_stated_split_are_named_and_left_apart(tmp_path):
    with pytest.warns(DataWarning, match="--column group=bird"):
        data = features(tmp_path, bird=WHO, split=np.tile(["train", "test"], 120))
    assert data.groups is None


@pytest.mark.parametrize(
    "name",
    [
        "{c}/IMG_{g}_jpg.rf.{i:032x}.jpg",
        "{c}/walk{g}_frame{i:04}.png",
        "{c}/{g}.mp4_{i}.png",
        "{c}/video_{g}/{i}.png",
        "{c}/{g}{c}/{i}.png",
    ],
)
def test_the_names_of_files_and_folders_give_groups(tmp_path, name):
    """Each class numbers its own from 0."""
    names = [name.format(c=c, g=i // 3, i=i) for c in "ab" for i in range(15)]
    data = readers.read(write(tmp_path, names))
    assert data.classes == ("a", "b") and len(data.domain_names) == 1
    assert same_partition(data.groups, [names.index(path) // 3 for path in data.paths])
    assert readers.read(tmp_path, columns={"group": "none"}).groups is None


def test_numbered_photographs_make_no_groups_and_a_folder_with_no_label_no_class(tmp_path):
    names = [f"{c}/{c}_{i}.png" for c in ("cat", "dog", "no_label") for i in range(6)]
    with pytest.warns(DataWarning, match="6 images with no label"):
        data = readers.read(write(tmp_path, names))
    assert data.classes == ("cat", "dog") and data.groups is None


@pytest.mark.parametrize(("name", "held"), [("is_valid", 2), ("IsTest", 3)])
def test_a_column_of_yes_and_no_gives_the_split(tmp_path, name, held):
    write(tmp_path, [f"{i}.png" for i in range(6)])
    table(tmp_path, ["path", "label", name], [(f"{i}.png", i % 2, i > 3) for i in range(6)])
    assert sorted(readers.read(tmp_path).parts) == [1] * 4 + [held] * 2


def test_camelyon17_is_read_from_its_table(tmp_path):
    rows = [
        (i, f"{i // 4:03}", i // 2 % 2, 32 * i, 64 * i, i % 2, i // 2, i // 8, 0) for i in range(16)
    ]
    header = ["", "patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split"]
    name = "patches/patient_{1}_node_{2}/patch_patient_{1}_node_{2}_x_{3}_y_{4}.png"
    names = [name.format(*row) for row in rows]
    data = readers.read(table(write(tmp_path, names), header, rows))
    order = np.array([names.index(path) for path in data.paths])
    assert (data.labels == order % 2).all() and (data.domains == order // 8).all()
    assert same_partition(data.groups, order // 4)


@pytest.mark.parametrize(
    "both",
    ["scab|Rust", "scab rust", '["scab", "rust"]', json.dumps({"choices": ["scab", "rust"]})],
)
def test_a_cell_that_lists_labels_is_cut_as_it_was_written(tmp_path, both):
    cells = ["scab", "rust", "rust", both, ""]
    write(tmp_path, [f"{i}.png" for i in range(5)])
    table(
        tmp_path,
        ["path", "tags", "note"],
        [(f"{i}.png", cell, "x") for i, cell in enumerate(cells)],
    )
    data = readers.read(tmp_path, columns={"labels": "tags"})
    found = {label: (data.columns[label] == "positive").tolist() for label in data.tasks}
    assert found == {"rust": [0, 1, 1, 1, 0], "scab": [1, 0, 0, 1, 0]}
    assert data.columns["scab"][-1] == "negative"


def test_the_pages_of_a_tiff_are_its_channels_or_it_is_refused(tmp_path):
    pages = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    for axes in ("CYX", "ZYX"):
        tifffile.imwrite(tmp_path / f"{axes}.tif", pages, imagej=True, metadata={"axes": axes})
    assert (np.array(decoding.decode(tmp_path / "CYX.tif")) == pages.transpose(1, 2, 0)).all()
    with pytest.raises(InputError, match="3 pages"):
        decoding.decode(tmp_path / "ZYX.tif")


@pytest.mark.parametrize("shade", [0, 255])
def test_a_stroke_on_nothing_can_be_seen_whatever_its_shade(tmp_path, shade):
    pixels = np.zeros((8, 8, 4), np.uint8)
    pixels[3] = shade, shade, shade, 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array(decoding.decode(tmp_path / "a.png"))[2:4, 0, 0].tolist() == [255 - shade, shade]
