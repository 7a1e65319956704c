"""The cache keeps to its limit, and nothing that is cached or resumed outlives its contents."""

import dataclasses
import gc
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import synthetic
from PIL import Image
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax._internal import cache
from causal_jax.algorithms.registry import METHODS
from causal_jax.backbones.extraction import extract_features, extract_tokens
from causal_jax.backbones.hub import load_backbone
from causal_jax.benchmark import Plan, splits_for, sweep
from causal_jax.data import readers
from causal_jax.errors import InputError
from causal_jax.training import loop, presets
from causal_jax.training.cohort import Cohort

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 16, 16, 3), np.uint8)


@pytest.fixture
def backbone(tmp_path):
    return load_backbone(write_tiny_backbone(tmp_path / "tiny", "dinov2"), size=32)


def test_the_features_used_longest_ago_go_first(backbone, private_cache, monkeypatch):
    shards = []
    for age, images in enumerate(IMAGES[:2]):
        extract_features(backbone, images)
        shards += set(private_cache.glob("features/*/*.npz")) - set(shards)
        os.utime(shards[-1], (age, age))
    extract_features(backbone, IMAGES[0])
    monkeypatch.setenv("CAUSAL_JAX_CACHE_GB", str(1.2e-9 * cache.sizes()["features"]))
    gc.collect()
    extract_features(backbone, IMAGES[2])
    assert [shard.exists() for shard in shards] == [True, False]
    assert cache.sizes()["features"] <= cache.limit()


def test_tokens_that_are_in_use_outlast_the_limit_and_a_clearing(backbone, monkeypatch, command):
    monkeypatch.setenv("CAUSAL_JAX_CACHE_GB", "0")
    tokens = extract_tokens(backbone, IMAGES[0])[1].take(np.arange(2))
    extract_tokens(backbone, IMAGES[1])
    assert tokens[np.arange(2)].any()
    assert "a run is using the cache" in command("cache --clear")[0]
    del tokens
    gc.collect()
    cache.trim()
    assert cache.sizes()["features"] == 0


def test_the_command_shows_and_clears_only_what_we_put_there(backbone, private_cache, command):
    extract_features(backbone, IMAGES[0])
    (mine := private_cache / "features/mine.npz").write_text("mine")
    gc.collect()
    assert "up to 20 GB" in command("cache")[1]
    assert cache.sizes()["features"] > 0
    assert command("cache --clear")[0] == 0
    assert list(private_cache.glob("features/**/*")) == [mine]


def test_an_archive_with_the_same_size_and_date_is_read_again(tmp_path):
    for cats in (3, 1):
        with zipfile.ZipFile(archive := tmp_path / "photos.zip", "w") as zipped:
            for index in range(4):
                zipped.writestr(f"{'cat' if index < cats else 'dog'}/{index}.png", b"x")
        os.utime(archive, (0, 0))
        assert readers.read(archive).counts().tolist() == [[cats, 4 - cats]]


def test_a_checkpoint_is_not_resumed_once_any_image_has_changed(tmp_path, monkeypatch):
    folder = synthetic.write_folder(tmp_path / "d", synthetic.images("a", each=120))
    for file in list(folder.rglob("*.png")):
        Image.open(file).save(file, "BMP")  # So that all have the same size.
    data = readers.read(folder)
    sources = synthetic.sources(data.with_inputs(data.inputs.resized(8)))
    setup = dataclasses.replace(synthetic.ON_IMAGES, steps=2, evaluate_every=2)
    advance, starts = Cohort.advance, []
    monkeypatch.setattr(Cohort, "advance", lambda *a: starts.append(a[1]) or advance(*a))
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    for _ in range(2):
        loop.train(METHODS["erm"], sources, setup, checkpoints=tmp_path / "saved")
    sketch = sources.train.sketch()
    Image.new("L", (8, 8)).save(sources.train.inputs.files[1], "BMP")
    assert sources.train.sketch() == sketch
    loop.train(METHODS["erm"], sources, setup, checkpoints=tmp_path / "saved")
    assert starts == [0, 1, 0, 1]


def test_a_corrected_column_is_another_request(tmp_path):
    data = synthetic.cued((0.9, 0.9), each=20)
    corrected = dataclasses.replace(data, columns={"cue": data.columns["cue"][::-1]})
    plan = Plan(["lda"], splits_for("ab", "leave-one-out"), 1, by="cue")
    sweep(data, plan, setup := presets.choose(data, trials=1), tmp_path / "sweep")
    with pytest.raises(InputError, match="the data differs"):
        sweep(corrected, plan, setup, tmp_path / "sweep")
    options = {"out": tmp_path / "run", "method": "lda", "then": causal_jax.write_report}
    causal_jax.fit(data, **options)
    Path(tmp_path / "run/report.html").unlink()
    with pytest.raises(InputError, match="--overwrite"):
        causal_jax.fit(corrected, **options)


def test_damaged_tokens_and_a_thinned_archive_are_made_again(backbone, private_cache, tmp_path):
    shutil.make_archive(
        tmp_path / "data", "zip", synthetic.write_folder(tmp_path / "in", synthetic.images())
    )

    def tokens():
        images = readers.read(tmp_path / "data.zip").inputs
        return extract_tokens(backbone, images)[1][np.arange(len(images))]

    whole = tokens()
    for file in private_cache.rglob("*.tokens"):
        file.write_bytes(bytes(file.stat().st_size))
    next(private_cache.rglob("*.png")).unlink()
    assert (tokens() == whole).all()


def test_predict_shares_its_features_and_works_with_no_cache(tmp_path, monkeypatch):
    data, given = synthetic.scenes(each=12, side=32), {"size": 32, "trials": 1, "method": "lda"}
    seen = []
    monkeypatch.setattr(presets, "_general", lambda *_: None)

    def colours(images):
        seen.append(len(images))
        return images.mean(axis=(1, 2))

    first, second = (causal_jax.fit(data, backbone=colours, seed=s, **given) for s in (0, 1))
    folder = synthetic.write_folder(tmp_path / "new", synthetic.scenes(each=12, side=32, seed=1))
    first.predict(folder)
    seen.clear()
    expected = second.predict(folder).probabilities
    assert not seen
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(next(folder.rglob("*.png"))))
    np.testing.assert_allclose(second.predict(folder).probabilities, expected, atol=1e-6)
    assert seen
