import csv
import random
import unicodedata

import pytest
from data.readers.samples import ROWS, contents, expected, png, put, read_quietly, tree

from causal_jax.data.readers import read
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

HEADER = "path,label,domain\n"
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = HEADER + BODY
FORMS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": "PATH,Label,Domain\n" + BODY,
    "other names": "File Name,class_name,Hospital\n" + BODY,
    "title rows": "Label sheet, May; final\nSite,all\n\n" + CLEAN,
    "title with a quote": 'Scans of 5" slides\n' + CLEAN,
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "backslashes": CLEAN.replace("/", "\\"),
    "dot slash": CLEAN.replace("\nnorth", "\n./north"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "header again": CLEAN.replace("south/cat/0", HEADER + "south/cat/0"),
}


@pytest.fixture
def manifest(tmp_path):
    return lambda text, name="labels.csv": put(tree(tmp_path) / name, text)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(manifest, form):
    data = read_quietly(manifest(FORMS[form]))
    assert contents(data) == expected()
    assert data.paths.tolist() == [path for path, _, _ in ROWS]


@pytest.mark.parametrize("numbers", ["0 1 2", "1 2 3", "1.0 2.0 3.0", "０ 1.00E+00 2"])
def test_labels_from_zero_or_one(manifest, numbers):
    number = dict(zip(("cat", "dog", "eel"), numbers.split(), strict=True))
    data = read_quietly(manifest(HEADER + "".join(f"{p},{number[y]},{d}\n" for p, y, d in ROWS)))
    assert data.labels.tolist() == [0, 0, 1, 1, 2, 2] * 2
    assert data.classes == tuple(str(int(float(n))) for n in numbers.split())


@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, seed):
    rng = random.Random(seed)

    def name(tag):
        return (
            tag
            + "".join(rng.choices("ab é,;|'\"=<&#", k=5)).replace("  ", " ").replace("  ", " ")
            + "z"
        )

    labels, domains = [name(t) for t in "pq"], [name(t) for t in "rs"]
    rows = [(f"{name(str(n))}.png", rng.choice(labels), rng.choice(domains)) for n in range(8)]
    order = rng.sample(range(3), 3)
    with (tree(tmp_path, [row[0] for row in rows]) / "m.csv").open("w", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t"))
        writer.writerows([row[i] for i in order] for row in [("path", "label", "domain"), *rows])
    assert contents(read_quietly(tmp_path / "m.csv")) == expected(rows)


def test_accents_as_macos_stores_them_and_windows_writes_them(tmp_path):
    put(tmp_path / unicodedata.normalize("NFD", "my café.png"), png("x"))
    source = put(tmp_path / "m.csv", "path;label\nmy café.png;thé\n".encode("cp1252"))
    with pytest.warns(DataWarning, match="Windows-1252.*--encoding"):
        assert contents(read(source)) == expected([("x", "thé", "all")])


def test_absolute_paths_and_a_relative_manifest(tmp_path, monkeypatch):
    tree(tmp_path / "store")
    put(tmp_path / "m.csv", HEADER + "".join(f"{tmp_path}/store/{p},{y},{d}\n" for p, y, d in ROWS))
    monkeypatch.chdir(tmp_path)
    data = read_quietly("m.csv")
    assert (contents(data), data.paths[0]) == (expected(), "store/north/cat/0.png")


@pytest.mark.parametrize("header", ["path,label\n", ""])
def test_no_domain_column_is_one_domain(manifest, header):
    data = read_quietly(manifest(header + "".join(f"{p},{y}\n" for p, y, _ in ROWS)))
    assert contents(data) == expected((p, y, "all") for p, y, _ in ROWS)


def test_a_column_that_may_be_the_domain_is_named(manifest):
    with pytest.warns(DataWarning, match="no column named domain.*scanner"):
        read(manifest("path,label,scanner\n" + BODY))


def test_splits_and_groups(manifest):
    text = "path,label,split,patient\nnorth/cat/0.png,a,Train,p\nnorth/cat/1.png,a,,\n"
    data = read_quietly(manifest(text + "north/dog/0.png,b,val,p\nnorth/dog/1.png,b,test,\n"))
    assert data.parts.tolist() == [Subset.TRAIN, Subset.ANY, Subset.VALIDATION, Subset.TEST]
    assert data.groups[0] == data.groups[2]
    assert len(set(data.groups)) == 3


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("north/cat/0.png,cat,north", "1 repeated row"),
        ("Total,12,", "line 14 .* names no image"),
        ("# checked in May", "line 14 .* names no image"),
    ],
)
def test_skipped_rows_are_named(manifest, extra, message):
    with pytest.warns(DataWarning, match=message):
        assert contents(read(manifest(CLEAN + extra))) == expected()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "x.png,,north", "line 14 .* has no label"),
        (CLEAN + "x.png,#N/A,north", "line 14 .* has no label"),
        (CLEAN + "x.png,#REF!,north", "line 14 .* has no label"),
        (CLEAN + "north/x.png,cat.,north", "whether 'cat' and 'cat.' are one class"),
        (CLEAN + "x.png,cat", "line 14 .* has no domain"),
        (CLEAN + ",cat,north", "line 14 .* has no path"),
        (CLEAN + "x,y.png,cat,north", "line 14 .* 4 cells under 3 columns"),
        (CLEAN + "north/cat/0.png,dog,north", "on line 2 .* another on line 14"),
        (CLEAN.replace("1.png,cat,north", '1.png,cat,"north'), "line 3 .* opens a quote"),
        ("path,label,split\n" + BODY, "the splits 'north', 'south'"),
        ("path,kind,domain\n" + BODY, "no label column, only 'path', 'kind', 'domain'"),
        ("path,label,Label\n" + BODY, "two columns named 'label'"),
        (HEADER + "C:\\data\\0.png,cat,north", "found none of the 1 file"),
        (HEADER, "lists no images"),
        (BODY, "found no header"),
        ("", "found no header"),
        (b"\x00\x01\x02", "not text"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_errors_name_the_cause(manifest, text, message):
    with pytest.raises(InputError, match=message):
        read(manifest(text))


def test_plain_folders_win_over_a_manifest_beside_them(manifest):
    source = manifest(CLEAN.replace(",cat,", ",dog,"))
    with pytest.warns(DataWarning, match="the folders give the labels"):
        assert contents(read(source.parent)) == expected()


def test_predictions_are_never_taken_for_labels(tmp_path):
    put(tmp_path / "predictions.csv", "path,label,confidence\ncat/0.png,dog,0.6\n")
    assert read_quietly(tree(tmp_path, ["cat/0.png", "eel/0.png"])).classes == ("cat", "eel")


@pytest.mark.parametrize(
    ("images", "table"),
    [
        ("{split}/{domain}", "{split}/{domain}/labels.csv"),
        ("{domain}/{split}/images", "{domain}/{split}/labels.csv"),
        ("{domain}_{split}", "{domain}_{split}.csv"),
    ],
)
def test_a_manifest_for_each_domain_and_split(tmp_path, images, table):
    rows = []
    for domain in ("blur", "site_b"):
        for split in ("train", "test"):
            folder = images.format(domain=domain, split=split)
            tree(tmp_path, [f"{folder}/0.png", f"{folder}/1.png"])
            put(
                tmp_path / table.format(domain=domain, split=split),
                "filename,label\n0.png,7\n1.png,3",
            )
            rows += [(f"{folder}/0.png", "7", domain), (f"{folder}/1.png", "3", domain)]
    data = read_quietly(tmp_path)
    assert contents(data) == expected(rows)
    assert (data.parts == Subset.TEST).tolist() == ["test" in path for path in data.paths]


def test_images_that_a_folders_manifest_omits_are_named(tmp_path):
    put(tree(tmp_path, ["0.png", "1.png"]) / "m.csv", "path,label\n0.png,cat")
    with pytest.warns(DataWarning, match="no manifest or list gives a label: 1.png"):
        assert len(read(tmp_path)) == 1


def test_a_table_whose_name_gives_no_domain_is_read_beside_one_that_does(tmp_path):
    put(tree(tmp_path, ["0.png", "1.png"]) / "train.csv", "path,label\n0.png,cat")
    put(tmp_path / "test_abroad.csv", "file,class\n1.png,dog")
    assert contents(read(tmp_path)) == expected(
        [("0.png", "cat", "all"), ("1.png", "dog", "abroad")]
    )
