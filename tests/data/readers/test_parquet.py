import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.readers.samples import ROWS, contents, expected, hub_parquet, png, put, read_quietly, tree

from causal_jax.data.checks import screen
from causal_jax.data.readers import read
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

PATHS, LABELS, DOMAINS = map(list, zip(*ROWS, strict=True))


def written(folder, **columns):
    pq.write_table(pa.table(columns), folder / "t.parquet")
    return folder / "t.parquet"


def test_a_hub_file_reads_like_the_folders_it_was_made_from(tmp_path):
    data = read_quietly(hub_parquet(tmp_path / "t.parquet", ROWS[::-1]))
    assert (contents(data), data.paths.tolist()) == (expected(), PATHS)


def test_shards_of_one_split_have_no_parts(tmp_path):
    hub_parquet(tmp_path / "data/train-00000-of-00002.parquet", ROWS[:5])
    hub_parquet(tmp_path / "data/train-00001-of-00002.parquet", ROWS[5:])
    data = read_quietly(tmp_path)
    assert (contents(data), data.parts) == (expected(), None)


def test_shards_name_their_splits_and_unlabelled_rows_are_counted(tmp_path):
    hub_parquet(tmp_path / "train-00000-of-00001.parquet", ROWS[::2])
    hub_parquet(tmp_path / "test-00000-of-00001.parquet", [*ROWS[1::2], ("x.png", None, "north")])
    with pytest.warns(DataWarning, match="skipped 1 row with no label"):
        data = read(tmp_path)
    assert contents(data.take(data.parts == Subset.TEST)) == expected(ROWS[1::2])


def test_bare_bytes_and_categories(tmp_path):
    labels = pa.array(LABELS).dictionary_encode()
    path = written(tmp_path, Image=[png(p) for p in PATHS], Label=labels, Site=DOMAINS)
    assert contents(read_quietly(path)) == expected()


def test_paths(tmp_path):
    path = written(tree(tmp_path), path=PATHS, label=LABELS, domain=DOMAINS)
    assert contents(read_quietly(path)) == expected()


def test_feature_vectors(tmp_path):
    path = written(tmp_path, embedding=[[1, 2], [3, 4]], label=["b", "a"], path=["x", "y"])
    data = read_quietly(path)
    np.testing.assert_array_equal(data.inputs, [[1, 2], [3, 4]])
    assert (data.labels.tolist(), data.domain_names) == ([1, 0], ("all",))
    assert data.paths.tolist() == ["x", "y"]


def test_a_damaged_image_is_named(tmp_path):
    images = [{"bytes": content, "path": "a.png"} for content in (png(""), b"junk")]
    with pytest.raises(InputError, match=r"1 of 2 images(?s:.*)all/cat/a.png#1"):
        screen(read(written(tmp_path, image=images, label=["cat", "cat"])))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"image": [b"x"], "kind": [1]}, "no label column, only 'image', 'kind'"),
        ({"image": [b"x", b"y"], "label": [1, None]}, "row 2 .* has no label"),
        ({"image": [b"x", None], "label": [1, 2]}, "row 2 .* has no image"),
        ({"image": [b"x"], "label": [1], "domain": [[1, 2]]}, "row 1 .* several values"),
        ({"features": [[1.0], [1.0, 2.0]], "label": [1, 2]}, "all of one length"),
        ({"features": [[1.0], [None]], "label": [1, 2]}, "NaN"),
        ({"image": pa.array([], pa.binary()), "label": []}, "lists no images"),
    ],
)
def test_errors_name_the_cause(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, **columns))


def test_a_file_that_is_cut_short(tmp_path):
    path = hub_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="cut short"):
        read(put(path, path.read_bytes()[:-20]))
