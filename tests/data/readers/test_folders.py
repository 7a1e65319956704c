import unicodedata

import pytest
from data.readers.samples import ROWS, contents, expected, png, put, read_quietly, tree

from causal_jax.data.readers import find_images, read
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError


def test_a_clean_tree(tmp_path):
    data = read_quietly(tree(tmp_path / "My Photos"))
    assert contents(data) == expected()
    assert data.paths.tolist() == [path for path, _, _ in ROWS]
    assert (data.name, data.parts, data.groups) == ("my-photos", None, None)


@pytest.mark.parametrize("place", ["", "north", "north/cat"])
@pytest.mark.parametrize(
    "clutter",
    [".DS_Store", "._0.png", "__MACOSX/cat/0.png", "Thumbs.db", ".ipynb_checkpoints/0-old.png"],
)
def test_clutter_is_ignored(tmp_path, place, clutter):
    put(tree(tmp_path) / place / clutter, png("clutter"))
    assert contents(read_quietly(tmp_path)) == expected()


def test_stray_files_are_named_unless_they_are_at_the_top(tmp_path):
    tree(tmp_path)
    for stray in ("README.txt", "ImageInfo.csv", "north/cat/notes.txt", "south/dog/scan.nii"):
        put(tmp_path / stray)
    with pytest.warns(DataWarning, match="2 files .*: north/cat/notes.txt, south/dog/scan.nii$"):
        assert contents(read(tmp_path)) == expected()


def test_an_image_outside_any_class_is_named(tmp_path):
    tree(tree(tmp_path), ["north/cover.png"])
    with pytest.warns(DataWarning, match="outside any class folder: north/cover.png"):
        assert contents(read(tmp_path)) == expected()


@pytest.mark.parametrize("wrapping", ["kfold", "export/kfold"])
def test_wrapping_folders(tmp_path, wrapping):
    tree(tmp_path / wrapping)
    put(tmp_path / "__MACOSX/kfold/._north")
    data = read_quietly(tmp_path)
    assert contents(data) == expected()
    assert data.paths[0] == "north/cat/0.png"


def test_folders_inside_a_class_belong_to_it(tmp_path):
    rows = [*ROWS, ("north/cat/2021/may/0.png", "cat", "north")]
    assert contents(read_quietly(tree(tmp_path, [row[0] for row in rows]))) == expected(rows)


def test_links_to_files_classes_and_domains_are_followed(tmp_path):
    store, root = tree(tmp_path / "store"), tmp_path / "links"
    (root / "south/eel").mkdir(parents=True)
    for path in ("north", "south/cat", "south/dog", "south/eel/0.png", "south/eel/1.png"):
        (root / path).symlink_to(store / path)
    assert contents(read_quietly(root)) == expected()


def test_a_circle_of_links_ends(tmp_path):
    (tree(tmp_path) / "north/cat/again").symlink_to(tmp_path / "north")
    with pytest.warns(DataWarning, match="a link to a folder that contains it"):
        assert contents(read(tmp_path)) == expected()


def test_an_empty_class_folder_is_named_and_is_no_class(tmp_path):
    (tree(tmp_path) / "north/ant").mkdir()
    with pytest.warns(DataWarning, match="with no images: north/ant"):
        assert read(tmp_path).classes == ("cat", "dog", "eel")


def test_an_empty_domain_is_refused(tmp_path):
    (tree(tmp_path) / "west/cat").mkdir(parents=True)
    with pytest.raises(InputError, match=r"domain 'west' .* has no images"):
        read(tmp_path)


def test_a_missing_class_shifts_no_label(tmp_path):
    rows = [row for row in ROWS if row[1:] != ("cat", "north")]
    data = read_quietly(tree(tmp_path, [row[0] for row in rows]))
    assert contents(data) == expected(rows)
    assert data.counts().tolist() == [[0, 2, 2], [2, 2, 2]]


@pytest.mark.parametrize("other", ["Sea Lion", "sea_lion", "sealion", "SEA-LION"])
def test_spellings_of_a_class_are_one_class(tmp_path, other):
    tree(tmp_path, ["a/sea lion/0.png", "b/sea lion/0.png", f"c/{other}/0.png", "c/eel/0.png"])
    with pytest.warns(DataWarning, match="read as one class, 'sea lion'"):
        data = read(tmp_path)
    assert data.classes == ("eel", "sea lion")
    assert data.counts().tolist() == [[0, 1], [0, 1], [1, 1]]


@pytest.mark.parametrize("other", [unicodedata.normalize("NFD", "café noir"), "café  noir "])
def test_spellings_that_look_the_same_need_no_warning(tmp_path, other):
    data = read_quietly(tree(tmp_path, ["a/café noir/0.png", f"b/{other}/0.png"]))
    assert data.classes == ("café noir",)


def test_letters_stay_apart_when_every_domain_has_both_cases(tmp_path):
    tree(tmp_path, ["x/a/0.png", "x/A/1.png", "y/a/0.png", "y/A/1.png"])
    if len(list((tmp_path / "x").iterdir())) == 1:
        pytest.skip("this file system ignores case")
    with pytest.warns(DataWarning, match="different classes"):
        assert read(tmp_path).classes == ("A", "a")
    with pytest.raises(InputError, match="can't tell whether 'A' and 'a' are one class"):
        read(tree(tmp_path, ["z/a/0.png"]))


def test_numbered_classes_are_in_order_of_value(tmp_path):
    assert read(tree(tmp_path, ["a/10/0.png", "a/2/0.png", "b/1/0.png"])).classes == (
        "1",
        "2",
        "10",
    )


def test_train_in_a_name_is_not_a_split(tmp_path):
    paths = ["a/train/train_1.png", "a/bus/test.png", "b/train/0.png", "b/bus/val_0.png"]
    data = read_quietly(tree(tmp_path, paths))
    assert (data.classes, data.parts, len(data)) == (("bus", "train"), None, 4)


def test_a_read_only_folder_is_left_as_it_was(tmp_path):
    from causal_jax.data.checks import screen

    root = tree(tmp_path / "data")
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    try:
        for path in before:
            path.chmod(0o555)
        assert contents(screen(read_quietly(root))) == expected()
        assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before
    finally:
        for path in before:
            path.chmod(0o755)


def test_upper_case_extensions(tmp_path):
    assert len(read_quietly(tree(tmp_path, ["a/x/0.PNG", "a/y/0.JPG", "b/x/0.Jpeg"]))) == 3


def test_class_folders_alone_are_one_domain(tmp_path):
    data = read_quietly(tree(tmp_path, ["cat/0.png", "cat/old/1.png", "dog/0.png"]))
    assert (data.domain_names, data.counts().tolist()) == (("all",), [[2, 1]])


def test_splits_above_classes_are_one_domain(tmp_path):
    tree(tmp_path, ["train/cat/0.png", "train/dog/0.png", "test/cat/1.png"])
    with pytest.warns(DataWarning, match="splits of one domain"):
        data = read(tmp_path)
    assert data.domain_names == ("all",)
    assert data.paths[data.parts == Subset.TEST].tolist() == ["test/cat/1.png"]


def test_splits_above_domains(tmp_path):
    tree(tree(tmp_path / "train").parent / "val")
    data = read_quietly(tmp_path)
    assert contents(data.take(data.parts == Subset.VALIDATION)) == expected()


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "holds no images"),
        (["0.png"], "no class folders"),
        (["cat/0.png", "north/dog/0.png"], "can't tell whether the folders"),
    ],
)
def test_other_trees_are_refused(tmp_path, paths, message):
    with pytest.raises(InputError, match=message):
        read(tree(tmp_path, paths))


@pytest.mark.parametrize(
    ("name", "message"),
    [("labels.xlsx", "not a spreadsheet"), ("photos.rar", "can't tell what"), (None, "not exist")],
)
def test_other_sources_are_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read(put(tmp_path / name) if name else tmp_path / "absent")


def test_finding_images_to_predict(tmp_path):
    tree(tmp_path, ["b/1.png", "b/deep/0.JPG", "a.png", "b/._1.png", "scan"])
    found = find_images([tmp_path / "b", tmp_path / "scan", tmp_path / "b/1.png"])
    assert found == [tmp_path / path for path in ("b/1.png", "b/deep/0.JPG", "scan")]
    with pytest.raises(InputError, match="does not exist"):
        find_images([tmp_path / "absent.png"])
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="found no images"):
        find_images([tmp_path / "empty"])
