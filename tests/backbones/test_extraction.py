"""The feature cache: it gives what the backbone gives, resumes, and never goes stale."""

import json

import jax
import numpy as np
import pytest
from PIL import Image
from tiny_backbones import write_tiny_backbone

from causal_jax.backbones import cache, extraction
from causal_jax.backbones.extraction import extract_features
from causal_jax.backbones.hub import load_backbone
from causal_jax.data import streaming
from causal_jax.data.images import Images
from causal_jax.errors import InputError, StorageError

COUNT, BATCH = 10, 4
PIXELS = np.random.default_rng(0).integers(256, size=(COUNT, 32, 32, 3), dtype=np.uint8)


def checkpoint(folder, seed=0):
    return write_tiny_backbone(folder, "vit", seed=seed, num_hidden_layers=1)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return load_backbone(checkpoint(tmp_path_factory.mktemp("backbone")), size=32)


@pytest.fixture(scope="module")
def expected(backbone):
    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(lambda net, x: net(x))(backbone, PIXELS))


@pytest.fixture
def files(tmp_path):
    (tmp_path / "data").mkdir()
    paths = [tmp_path / "data" / f"{row}.png" for row in range(COUNT)]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


class Watcher:
    """Records the rows that the last extraction computed, and calls `between` after each batch."""

    def __init__(self):
        self.rows, self.between = [], lambda: None

    def extract(self, *arguments, **options):
        self.rows = []
        return extract_features(*arguments, **options)

    def map_batches(self, function, inputs, rows):
        self.rows = rows.tolist()
        for batch in streaming.map_batches(function, inputs, rows):
            yield batch
            self.between()


@pytest.fixture(autouse=True)
def watcher(monkeypatch):
    watcher = Watcher()
    monkeypatch.setattr(extraction, "map_batches", watcher.map_batches)
    monkeypatch.setattr(streaming, "batch_size_for", lambda shape: BATCH)
    return watcher


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("source", ["files", "array"])
def test_the_second_call_computes_nothing(watcher, backbone, files, expected, source):
    images = Images(files) if source == "files" else PIXELS
    first = watcher.extract(backbone, images)
    assert_close(first, expected)
    assert len(watcher.rows) == COUNT
    np.testing.assert_array_equal(watcher.extract(backbone, images), first)
    assert watcher.rows == []


def test_moved_reordered_and_repeated_files_hit(watcher, backbone, files, expected):
    watcher.extract(backbone, Images(files))
    files[7] = files[7].rename(files[7].with_name("moved.png"))
    rows = [7, 2, 7, 0]
    assert_close(watcher.extract(backbone, Images(files).take(rows)), expected[rows])
    assert watcher.rows == []


def test_only_an_edited_image_is_extracted_again(watcher, backbone, files, expected):
    watcher.extract(backbone, Images(files[:-1]))
    files[3].write_bytes(files[-1].read_bytes())
    features = watcher.extract(backbone, Images(files[:-1]))
    assert watcher.rows == [3]
    assert_close(features, expected[[0, 1, 2, 9, 4, 5, 6, 7, 8]])


def test_arrays_with_the_same_bytes_and_another_shape_miss(watcher, backbone):
    watcher.extract(backbone, PIXELS)
    watcher.extract(backbone, PIXELS.reshape(COUNT, 16, 64, 3))
    assert len(watcher.rows) == COUNT


@pytest.mark.parametrize("change", ["weights", "mean", "size", "precision", "decoding", "nothing"])
def test_a_change_in_the_pipeline_misses(watcher, files, tmp_path, monkeypatch, change):
    folder, images = checkpoint(tmp_path / "model"), Images(files)
    watcher.extract(load_backbone(folder, size=32), images)
    if change == "weights":
        checkpoint(folder, seed=1)
    if change == "mean":
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.1] * 3}))
    if change == "decoding":
        monkeypatch.setattr(cache, "DECODING_VERSION", -1)
    backbone = load_backbone(folder, size=33 if change == "size" else 32)
    watcher.extract(backbone, images, precision="bfloat16" if change == "precision" else "float32")
    assert len(watcher.rows) == (0 if change == "nothing" else COUNT)


def test_an_interrupted_extraction_resumes(watcher, backbone, files, expected):
    def interrupt():
        raise KeyboardInterrupt

    watcher.between = interrupt
    with pytest.raises(KeyboardInterrupt):
        watcher.extract(backbone, Images(files))
    watcher.between = lambda: None
    assert_close(watcher.extract(backbone, Images(files)), expected)
    assert watcher.rows == list(range(BATCH, COUNT))


def test_work_is_saved_on_the_way_in_case_of_a_kill(watcher, backbone, private_cache, monkeypatch):
    monkeypatch.setattr(extraction, "SHARD_SECONDS", -1)
    shards = []
    watcher.between = lambda: shards.append(len(list(private_cache.rglob("*.npz"))))
    first = watcher.extract(backbone, PIXELS)
    assert shards == [1, 2, 3]
    np.testing.assert_array_equal(watcher.extract(backbone, PIXELS), first)
    assert watcher.rows == []


def test_work_before_a_broken_image_is_kept(watcher, backbone, files, expected):
    whole = files[-1].read_bytes()
    files[-1].write_bytes(whole[:100])
    with pytest.raises(InputError, match=r"9\.png"):
        watcher.extract(backbone, Images(files))
    files[-1].write_bytes(whole)
    assert_close(watcher.extract(backbone, Images(files)), expected)
    assert 0 not in watcher.rows


@pytest.mark.parametrize("damage", ["cut", "emptied", "flipped"])
def test_a_damaged_shard_is_a_miss(watcher, backbone, expected, private_cache, damage):
    watcher.extract(backbone, PIXELS)
    (shard,) = private_cache.rglob("*.npz")
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 0x40
    shard.write_bytes({"cut": content[:300], "emptied": b"", "flipped": content}[damage])
    assert_close(watcher.extract(backbone, PIXELS), expected)
    assert len(watcher.rows) == COUNT


def test_the_data_folder_may_be_read_only(backbone, files, expected):
    folder = files[0].parent

    def listing():  # Root ignores permissions, so look for writes too.
        return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

    before = listing()
    folder.chmod(0o555)
    try:
        assert_close(extract_features(backbone, Images(files)), expected)
    finally:
        folder.chmod(0o755)
    assert listing() == before


def test_the_cache_can_be_turned_off(backbone, expected, private_cache):
    assert_close(extract_features(backbone, PIXELS, cache=False), expected)
    assert list(private_cache.iterdir()) == []


def test_a_cache_that_cannot_be_written_is_explained(backbone, files, monkeypatch):
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(files[0]))
    with pytest.raises(StorageError, match="can't write"):
        extract_features(backbone, PIXELS)


def test_no_images_give_no_features(backbone):
    assert extract_features(backbone, Images([])).shape == (0, backbone.width)
