"""`gs://` addresses, served by a file system in memory. Each "machine" has a cache of its own."""

import json
import shutil

import fsspec
import numpy as np
import platformdirs
import pytest
import synthetic
from fsspec.implementations.memory import MemoryFileSystem
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax._internal import storage
from causal_jax.algorithms.registry import METHODS
from causal_jax.backbones import extraction
from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import InputError
from causal_jax.training import loop
from causal_jax.training.cohort import Cohort


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    files = MemoryFileSystem()
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(fsspec, "url_to_fs", lambda url: (files, url.removeprefix("gs:/")))
    return files


def test_data_and_results_live_in_the_bucket(command, bucket, private_cache):
    bucket.put_file("data.npz", "/b/data.npz")
    bucket.pipe("/b/run/notes.txt", b"mine")
    shown = command("fit gs://b/data.npz --out gs://b/run --method lda")[1]
    assert "The report is gs://b/run/report.html" in shown
    assert json.loads(bucket.cat("/b/run/summary.json"))["method"] == "lda"
    assert bucket.cat("/b/run/notes.txt") == b"mine"
    assert bucket.find("/b/run/checkpoints") == []

    shutil.rmtree(private_cache / "remote")
    assert "--overwrite" in command("fit gs://b/data.npz --out gs://b/run --method lda")[0]
    assert command("predict gs://b/run data.npz --out gs://b/found.csv")[0] == 0
    assert bucket.cat("/b/found.csv").startswith(b"path,label,confidence")


def test_a_manifest_brings_its_images_and_the_copy_follows_the_bucket(bucket, tmp_path):
    bucket.put(str(synthetic.write_folder(tmp_path / "d", synthetic.images(each=2))), "/b/d", True)
    bucket.pipe("/b/d/t.csv", b"path,label\na/cat/0000.png,x\na/cat/0001.png,y")
    assert causal_jax.inspect("gs://b/d/t.csv")["unreadable"] == {}
    bucket.rm(["/b/d/t.csv", "/b/d/a/cat/0000.png"])
    assert causal_jax.inspect("gs://b/d")["examples"] == 11
    with pytest.raises(InputError, match="gs://b/absent does not exist"):
        causal_jax.inspect("gs://b/absent")


def test_training_resumes_on_another_machine(private_cache, monkeypatch):
    def train(**more):
        sources, folder = synthetic.sources(synthetic.features()), storage.as_path("gs://b/run")
        return loop.train(
            METHODS["erm"], sources, synthetic.ON_FEATURES, checkpoints=folder, **more
        )

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    checks = iter([{}])
    with pytest.raises(StopIteration):
        train(observer=lambda network: next(checks))
    shutil.rmtree(private_cache / "remote")
    advance, starts = Cohort.advance, []
    monkeypatch.setattr(Cohort, "advance", lambda *a: starts.append(a[1]) or advance(*a))
    train()
    assert starts == [50]


def test_features_outlive_the_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("CAUSAL_JAX_CACHE", "gs://b/cache")
    monkeypatch.setattr(platformdirs, "user_cache_dir", lambda name: tmp_path / "local")
    backbone = load_backbone(write_tiny_backbone(tmp_path / "tiny", "vit"), size=16)
    images = synthetic.images(each=1, side=16).inputs
    first = extraction.extract_features(backbone, images)
    shutil.rmtree(tmp_path / "local")
    monkeypatch.delattr(extraction, "map_batches")
    np.testing.assert_array_equal(extraction.extract_features(backbone, images), first)


@pytest.mark.parametrize("name", ["run[1]", "run?", "run*"])
def test_a_folders_name_is_never_a_pattern(bucket, name):
    def fit(out, **more):
        causal_jax.fit(synthetic.features(), out=f"gs://b/{out}", targets="a", trials=1, **more)

    fit("run1")
    neighbour = {file: bucket.cat_file(file) for file in bucket.find("/b/run1")}
    fit(name)
    fit(name, method="lda", overwrite=True)
    assert {file: bucket.cat_file(file) for file in neighbour} == neighbour
    assert f"/b/{name}/scores.npz" not in bucket.find(f"/b/{name}")
