import io
import json
import shutil
import socket
import sys

import numpy as np
import pytest
from data.readers.samples import ROWS, contents, expected, png, put, read_quietly
from PIL import Image

from causal_jax.data import datasets
from causal_jax.data.readers import read
from causal_jax.data.record import Subset
from causal_jax.errors import DataWarning, InputError

tfds = pytest.importorskip("tensorflow_datasets")
DIGITS = np.random.default_rng(0).integers(0, 256, (18, 28, 28, 1), np.uint8)


def encoded(image):
    """TFDS needs TensorFlow to encode an array, but not to store a file."""
    Image.fromarray(image[..., 0]).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def prepare(home, name, features, splits):
    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            described = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=described, disable_shuffling=True)

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            yield from enumerate(rows)

    Builder.name = name
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Builder(data_dir=home, file_format="array_record").download_and_prepare(download_config=config)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    home = tmp_path_factory.mktemp("tfds")
    features = {
        "image": tfds.features.Image(),
        "label": tfds.features.ClassLabel(names=["eel", "cat", "dog"]),
        "domain": tfds.features.Text(),
        "camera": tfds.features.ClassLabel(names=["old", "new"]),
    }
    rows = [
        {"image": png(p), "label": y, "domain": d, "camera": int(y == "cat")} for p, y, d in ROWS
    ]
    digits = [{"image": encoded(image), "label": n % 10} for n, image in enumerate(DIGITS)]
    grey = {
        "image": tfds.features.Image(shape=(28, 28, 1)),
        "label": tfds.features.ClassLabel(num_classes=10),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        patch.setattr(socket, "getaddrinfo", None)
        prepare(home, "sites", features, {"train": rows[::2], "test": rows[1::2]})
        prepare(home, "mnist", grey, {"train": digits[:12], "test": digits[12:]})
        prepare(home, "contest", grey, {"train": digits, "test": [digits[0] | {"label": -1}]})
    return home


@pytest.fixture(autouse=True)
def home(prepared, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(shutil.copytree(prepared, tmp_path / "tfds")))
    monkeypatch.setattr(socket, "getaddrinfo", None)  # Any look-up is an error.
    return tmp_path / "tfds"


@pytest.mark.parametrize("source", ["tfds:sites", "tfds:sites:1.*.*", "tfds:{}/1.0.0", "{}"])
def test_a_dataset_with_a_domain_field(home, source):
    data = read_quietly(source.format(home / "sites"))
    assert (contents(data), data.name) == (expected(), "sites")
    assert contents(data.take(data.parts == Subset.TEST)) == expected(ROWS[1::2])


def test_another_field_as_the_domain():
    rows = [(path, label, "new" if label == "cat" else "old") for path, label, _ in ROWS]
    assert contents(read_quietly("tfds:sites@camera")) == expected(rows)


def test_no_domain_field_and_an_unlabelled_split():
    with pytest.warns(DataWarning, match="1 row with no label"):
        data = read("tfds:contest")
    assert (data.domain_names, len(data)) == (("all",), 18)


def test_the_newest_version_is_read(home):
    shutil.copytree(home / "sites/1.0.0", home / "sites/10.0.0")
    shutil.copytree(home / "mnist/1.0.0", home / "sites/9.0.0")
    assert read("tfds:sites").domain_names == ("north", "south")


def test_tfrecord_files_need_no_tensorflow(home):
    from array_record.python.array_record_module import ArrayRecordReader

    folder = home / "sites/1.0.0"
    for shard in list(folder.glob("*.array_record-*")):
        records = ArrayRecordReader(str(shard)).read_all()
        framed = b"".join(len(r).to_bytes(8, "little") + bytes(4) + r + bytes(4) for r in records)
        copy = put(folder / shard.name.replace("array_record", "tfrecord"), framed)
        shard.unlink()
    info = json.loads((folder / "dataset_info.json").read_text())
    put(folder / "dataset_info.json", json.dumps(info | {"fileFormat": "tfrecord"}))
    assert contents(read("tfds:sites")) == expected()
    put(copy, framed[:-30])
    with pytest.raises(InputError, match="cut short"):
        read("tfds:sites")


def test_the_mnist_benchmarks_take_tfds():
    from causal_jax.data.datasets import multidomain

    data = datasets.load("multidomain-mnist", "tfds:mnist")
    direct = multidomain.build(DIGITS[..., 0], np.arange(18) % 10, np.arange(18) >= 12, data.name)
    np.testing.assert_equal(vars(data), vars(direct) | {"official": True})
    assert len(datasets.load("rotated-mnist", "tfds:mnist")) == 18
    with pytest.raises(InputError, match="square grey images"):
        datasets.load("rotated-mnist", "tfds:sites")


def test_errors_name_the_fix(home, monkeypatch):
    with pytest.raises(InputError, match="tfds build cifar10"):
        read("tfds:cifar10")
    with pytest.raises(InputError, match=r"no column 'camara', only .*'camera'"):
        read("tfds:sites@camara")
    next((home / "sites/1.0.0").glob("*.array_record-*")).unlink()
    with pytest.raises(InputError, match="prepare it again"):
        read("tfds:sites")
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(InputError, match=r"\.\[tfds\]"):
        read("tfds:sites")
