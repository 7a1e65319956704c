"""Finding and reading checkpoints, and refusing those that we would get wrong."""

import json
import re
import sys
from types import SimpleNamespace

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError
from tiny_backbones import MEAN, STD, write_tiny_backbone

from causal_jax.backbones.hub import load_backbone
from causal_jax.errors import DownloadError, InputError
from causal_jax.models.weights import named_weights


class Hub:
    """Stands in for the hub's client. `local` is its cache, and `remote` the hub's copy."""

    local = remote = None
    fetched = ()

    def try_to_load_from_cache(self, name, file):
        return str(self.local / file) if self.local and (self.local / file).exists() else None

    def hf_hub_download(self, name, file, *, revision=None):
        if (place := self.remote) is None:
            raise ConnectionError
        if not (place / file).exists():
            absent = RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)
            absent.response = SimpleNamespace(status_code=404)
            raise absent
        assert file == "config.json" or revision == place.name
        self.fetched = [*self.fetched, file]
        return str(place / file)


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """It serves files by name, and no listing."""
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", (fake := Hub()).hf_hub_download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", fake.try_to_load_from_cache)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    return fake


@pytest.fixture
def folder(tmp_path):
    return write_tiny_backbone(tmp_path / "tiny", "dinov2")


def rewrite(folder, change):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), path)


def test_a_hub_name_is_downloaded(hub, folder):
    hub.remote = folder
    assert load_backbone("some/model").fingerprint() == load_backbone(folder).fingerprint()


def test_a_downloaded_model_needs_no_network(hub, folder):
    hub.local = folder
    assert load_backbone("some/model").fingerprint() == load_backbone(folder).fingerprint()


@pytest.mark.parametrize("file", ["model.safetensors", "preprocessor_config.json"])
def test_a_partial_download_is_completed(hub, folder, tmp_path, file):
    hub.local, hub.remote = write_tiny_backbone(tmp_path / "part", "dinov2"), folder
    (hub.local / file).unlink()
    assert load_backbone("some/model").config.mean == tuple(MEAN)


def test_a_failed_download_says_what_to_do():
    with pytest.raises(DownloadError, match=r"'some/model'.*pass a folder"):
        load_backbone("some/model")


@pytest.mark.parametrize("name", ["", "resnet", "./absent", "/absent", "~/absent", "a/b/c"])
def test_a_name_that_can_be_neither_is_refused(name):
    with pytest.raises(InputError, match="neither a folder nor a hub name"):
        load_backbone(name)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_missing_file_is_named(folder, file):
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"has no {file}"):
        load_backbone(folder)


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json", "model.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff\xfe"], ids=str)
def test_a_damaged_file_is_refused(folder, file, content):
    path = folder / file
    path.write_bytes(path.read_bytes()[:-9] if content is None else content)
    with pytest.raises(InputError, match="damaged or incomplete"):
        load_backbone(folder)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "'layernorm.bias' is missing"),
        (np.zeros(5, np.float32), r"norm.bias has shape \(5,\), not \(16,\)"),
        (np.full(16, np.nan, np.float32), "norm.bias has NaN"),
    ],
)
def test_a_bad_weight_is_named(folder, value, message):
    def change(tensors):
        del tensors["layernorm.bias"]
        return tensors if value is None else {**tensors, "layernorm.bias": value}

    rewrite(folder, change)
    with pytest.raises(InputError, match=message):
        load_backbone(folder)


def test_a_missing_shortcut_is_named(tmp_path):
    folder = write_tiny_backbone(tmp_path, "resnet")
    rewrite(folder, lambda tensors: {k: v for k, v in tensors.items() if "shortcut" not in k})
    with pytest.raises(InputError, match=r"shortcut\..* is missing"):
        load_backbone(folder)


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        ("vit", "model_type", "swin"),
        ("vit", "hidden_act", "quick_gelu"),
        ("vit", "qkv_bias", False),
        ("dinov2", "use_swiglu_ffn", True),
        ("resnet", "downsample_in_first_stage", True),
        ("resnet", "downsample_in_bottleneck", True),
    ],
)
def test_a_variant_that_jax_would_compute_wrongly_needs_its_own_library(
    tmp_path, monkeypatch, kind, option, value
):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=rf"{value}.*needs torch.*pip install '.\[torch\]'"):
        load_backbone(write_tiny_backbone(tmp_path, kind, **{option: value}))


def test_an_image_must_hold_one_patch(folder):
    with pytest.raises(InputError, match="use at least 8"):
        load_backbone(folder, size=7)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_weights_are_widened(folder, dtype):
    exact = named_weights(load_backbone(folder, size=40))
    rewrite(folder, lambda tensors: {name: value.astype(dtype) for name, value in tensors.items()})
    for name, weight in named_weights(load_backbone(folder, size=40)).items():
        assert weight.dtype == np.float32
        np.testing.assert_allclose(weight, exact[name], atol=0.01)


@pytest.mark.parametrize(
    ("kind", "stated", "mean", "std"),
    [
        ("vit", {}, [0.5] * 3, [0.5] * 3),
        ("dinov2", {}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ("dinov2", {"do_normalize": False, "image_mean": MEAN}, [0] * 3, [1] * 3),
    ],
)
def test_the_normalisation_follows_the_checkpoint(tmp_path, kind, stated, mean, std):
    folder = write_tiny_backbone(tmp_path, kind)
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    config = load_backbone(folder).config
    assert (list(config.mean), list(config.std)) == (mean, std)


def timm_name(name):
    name = re.sub(r"resnet.encoder.stages.(\d).layers", lambda m: f"layer{int(m[1]) + 1}", name)
    name = name.replace("resnet.embedder.embedder", "layer.0")
    name = re.sub(r"layer\.(\d).convolution", lambda m: f"conv{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d).normalization", lambda m: f"bn{int(m[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    return name.replace("shortcut.normalization", "downsample.1")


def test_a_timm_checkpoint_gives_the_same_backbone(hub, tmp_path):
    layout = {"embedding_size": 64, "hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4}
    hub.local = folder = write_tiny_backbone(tmp_path, "resnet", layer_type="basic", **layout)
    expected = load_backbone(folder).fingerprint()
    rewrite(folder, lambda tensors: {timm_name(name): value for name, value in tensors.items()})
    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": MEAN, "std": STD}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").unlink()
    assert load_backbone("timm/resnet18").fingerprint() == expected


def test_sharded_weights_load_and_a_missing_shard_is_named(hub, folder):
    expected = load_backbone(folder).fingerprint()
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    homes = {name: f"model-{i % 2}-of-2.safetensors" for i, name in enumerate(tensors)}
    for file in set(homes.values()):
        shard = {name: value for name, value in tensors.items() if homes[name] == file}
        safetensors.numpy.save_file(shard, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    (folder / "model.safetensors").unlink()
    hub.remote = folder
    assert load_backbone("some/model").fingerprint() == expected
    assert set(hub.fetched) == {path.name for path in folder.iterdir()}
    (folder / "model-1-of-2.safetensors").unlink()
    with pytest.raises(InputError, match="has no model-1-of-2"):
        load_backbone(folder)


def test_a_gated_model_asks_for_a_token(monkeypatch):
    def refuse(name, file, **options):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(DownloadError, match=r"gated.*HF_TOKEN"):
        load_backbone("some/model")
