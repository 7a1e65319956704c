"""Data in memory, and tables in JSON, read as the same examples do from folders."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.readers.samples import ROWS, colour, contents, expected, hub_parquet, png, put, tree
from PIL import Image

from causal_jax.data import model_inputs
from causal_jax.data.readers import read
from causal_jax.data.readers.options import Options
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

PATHS, LABELS, DOMAINS = map(list, zip(*ROWS, strict=True))
COLUMNS = {"path": PATHS, "label": LABELS, "domain": DOMAINS}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
PICTURES = [Image.open(io.BytesIO(png(path))).convert("RGB") for path in PATHS]
ONE_DOMAIN = expected((path, label, "all") for path, label, _ in ROWS)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tree(tmp_path))


class Stream:
    """All that a frame of any library promises."""

    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


class Pairs:
    """As a dataset of PyTorch's, which may not end when it is indexed past its length."""

    classes = ("eel", "cat", "dog")

    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, row):
        row %= len(ROWS)
        return self.transform(PICTURES[row]), np.int64(self.classes.index(LABELS[row]))


def planar(picture):
    return np.asarray(picture).transpose(2, 0, 1) / 255


FORMS = {
    "arrow": lambda: pa.table(COLUMNS),
    "a stream": lambda: Stream(pa.table(COLUMNS)),
    "the hub's": lambda: pq.read_table(hub_parquet(Path("t.parquet"))),
    "columns": lambda: COLUMNS | {"path": [Path(path).absolute() for path in PATHS]},
    "pictures under any name": lambda: {"photo": PICTURES, "label": LABELS, "site": DOMAINS},
    "records": lambda: RECORDS,
    "paths and labels": lambda: (PATHS, LABELS, DOMAINS),
    "arrays of text": lambda: tuple(map(np.array, COLUMNS.values())),
    "pictures and labels": lambda: (PICTURES, LABELS, DOMAINS),
    "paths alone": lambda: PATHS,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_and_is_predicted_in_its_own_order(form):
    assert contents(read(FORMS[form]())) == expected()
    _, images = model_inputs.gather(FORMS[form](), Options(labelled=False), False)
    assert [tuple(x[0, 0]) for x in images[range(len(ROWS))]] == list(map(colour, PATHS))


@pytest.mark.parametrize("transform", [lambda x: x, np.asarray, planar])
def test_a_sequence_of_pairs_has_the_names_of_its_classes(transform):
    assert contents(read(Pairs(transform))) == ONE_DOMAIN


def test_a_table_for_each_split():
    data = read({"train": pa.table(COLUMNS).slice(0, 9), "test": pa.table(COLUMNS).slice(9)})
    assert contents(data.take(data.listed(Subset.TEST))) == expected(ROWS[9:])


def test_a_frame_of_vectors_has_its_groups_and_columns():
    z = np.arange(24.0).reshape(12, 2)
    more = {"patient_id": np.arange(12) // 3, "age": np.arange(12) % 2}
    data = read(pa.table({"embedding": list(z), "label": LABELS, "site": DOMAINS} | more))
    np.testing.assert_array_equal(data.inputs, z)
    assert data.groups.tolist() == more["patient_id"].tolist() and list(data.columns) == ["age"]


def test_a_row_that_repeats_is_predicted_twice():
    twice = pa.table({"path": PATHS[:1] * 2})
    assert len(model_inputs.gather(twice, Options(labelled=False), False)[0]) == 2


def test_a_list_of_yes_and_no_is_a_label_at_each_place():
    data = read((PATHS[:3], np.array([[0, 1, 1], [1, 0, 0], [1, 1, 0]])))
    assert data.tasks == ("label 0", "label 1", "label 2")
    assert data.columns["label 1"].tolist() == ["positive", "negative", "positive"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (7, "from a int; give a path, a table"),
        (iter(ROWS), "from a list_iterator; give .*Hugging Face"),
        ([], "lists no images"),
        ((PATHS, LABELS[1:]), "12 for 'image', 11 for 'label'"),
        ({"path": ["0.png"], "label": ["a"]}, "must be absolute, or relative to"),
        (COLUMNS | {"label": [None, *LABELS[1:]]}, "row 1 of the data has no label"),
        (Pairs(lambda picture: planar(picture) - 0.5), "normalis"),
        (np.eye(3), "no label column"),
    ],
)
def test_anything_else_is_refused_with_the_cause(source, message):
    with pytest.raises(InputError, match=message):
        read(source)


@pytest.mark.parametrize("source", ["t.parquet", "."])
def test_the_hubs_parquet_may_have_paths_in_place_of_bytes(source):
    images = [{"bytes": None, "path": path} for path in PATHS]
    pq.write_table(pa.table({"image": images, "label": LABELS, "domain": DOMAINS}), "t.parquet")
    assert contents(read(source, columns=["label=label"])) == expected()


SHAPES = {
    "records": json.dumps(RECORDS, indent=1),
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "under a key": json.dumps({"version": 1, "samples": RECORDS}),
    "columns": json.dumps(COLUMNS),
    "columns by row": json.dumps({name: dict(enumerate(c)) for name, c in COLUMNS.items()}),
    "rows by number": json.dumps(dict(enumerate(RECORDS))),
    "split": json.dumps({"columns": list(COLUMNS), "index": [], "data": ROWS}),
    "by path": json.dumps({p: {"label": y, "domain": d} for p, y, d in ROWS}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_json_reads_alike(shape):
    assert contents(read(put(Path("t.json"), SHAPES[shape]))) == expected()


@pytest.mark.parametrize(
    ("text", "message"), [("[\n{,", "line 2 .* not JSON"), ("[1]", "no table")]
)
def test_other_json_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(put(Path("t.json"), text))


def test_captions_in_json_never_replace_the_folders_classes():
    put(Path("north/captions.json"), json.dumps({p[6:]: f"a {p}" for p in PATHS[:6]}))
    with pytest.warns(DataWarning):
        assert read("north").classes == ("cat", "dog", "eel")


@pytest.mark.parametrize("label", [lambda y: y, lambda y: {"label": "xy"[y], "confidence": 1}])
def test_fiftyones_labels(label):
    tree(Path("d"), [f"data/{n}.png" for n in "abc"])
    labels = {"a": label(1), "b": label(0), "c": None}
    put(Path("d/labels.json"), json.dumps({"classes": ["x", "y"], "labels": labels}))
    with pytest.warns(DataWarning, match="no label"):
        found = contents(read("d"))
    assert found == expected([("data/a.png", "y", "all"), ("data/b.png", "x", "all")])


@pytest.mark.parametrize("source", ["d", "d/a/0.nii.gz", "d.csv", (["d/a/0.nii.gz"], ["a"])])
def test_a_volume_is_refused_by_name(source):
    put(Path("d/a/0.nii.gz")), put(Path("d.csv"), "path,label\nd/a/0.nii.gz,a")
    with pytest.raises(InputError, match=r"NIfTI volumes.*save the slices"):
        read(source)
