import dataclasses
import json
import shutil

import numpy as np
import pytest
import synthetic
from conftest import slow_but_for
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax._internal import run_folder
from causal_jax.algorithms import registry
from causal_jax.analysis.maps import activation_maps
from causal_jax.backbones import extraction
from causal_jax.classifier import model_file
from causal_jax.commands import stages
from causal_jax.errors import DataWarning, InputError, StorageError
from causal_jax.training import presets
from causal_jax.training.evaluation import logits

DATA = synthetic.features()
QUICK = {"trials": 1, "steps": 100}
PICTURES = synthetic.images("abc", each=8, side=32, channels=3)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    backbone = write_tiny_backbone(tmp_path_factory.mktemp("backbone"), "resnet")
    return synthetic.write_folder(folder, PICTURES), {"backbone": str(backbone), "size": 32}


@pytest.mark.parametrize("method", slow_but_for(["pns", "lda", "erm"], "pns"))
def test_replacing_the_targets_features_changes_nothing_in_the_model(method):
    both = DATA, synthetic.with_other_targets(DATA, "b")
    first, second = (causal_jax.fit(data, method=method, targets=["b"], trials=2) for data in both)
    assert synthetic.same_weights(first.network, second.network)
    assert first.summary["settings"] == second.summary["settings"]
    assert (
        first.summary["unseen"]["b"]["accuracy"] > second.summary["unseen"]["b"]["accuracy"] + 0.3
    )


def test_replacing_the_targets_images_changes_nothing_in_either_stage(tmp_path):
    data, options = (
        synthetic.images("abc"),
        {"steps": 4, "batch_size": 4, "settings": {"head_steps": 20, "segments": 4, "keep": 2}},
    )
    first = causal_jax.fit(data, targets="c", out=tmp_path, **options)
    second = causal_jax.fit(synthetic.with_other_targets(data, "c"), targets="c", **options)
    assert synthetic.same_weights(first.network, second.network)

    causal_jax.write_report(tmp_path)
    assert (tmp_path / "figures" / "swaps.png").exists()
    files = synthetic.write_folder(tmp_path / "files", data)
    from_files, from_array = causal_jax.load(tmp_path).predict(files), first.predict(data.inputs)
    np.testing.assert_allclose(from_files.probabilities, from_array.probabilities, atol=1e-5)


def test_a_moved_model_predicts_what_fit_evaluated_with_no_backbone_folder(photos, tmp_path):
    folder, options = photos
    own_copy = shutil.copytree(options["backbone"], tmp_path / "backbone")
    model = causal_jax.fit(
        folder, out=tmp_path / "run", targets=["c"], backbone=str(own_copy), size=32, trials=1
    )
    shutil.rmtree(own_copy)
    found = causal_jax.load((tmp_path / "run").rename(tmp_path / "moved")).predict(folder / "c")
    right = np.array(
        [f"/{label}/" in path for path, label in zip(found.paths, found.labels, strict=True)]
    )
    assert len(right) == 24
    assert right.reshape(3, 8).mean(axis=1).tolist() == model.summary["unseen"]["c"]["by_class"]

    # Under a linear head on pooled features, a map's mean is the label's logit less the mean logit.
    images, labels = PICTURES.inputs[:3], np.arange(3)
    head = model.network.head
    probe = model.network.with_layers(head=type(head).linear(*head.weights()[0]))
    probe.encoder.scaler.unit_length = False
    logits = np.asarray(probe(model.backbone(images)) - probe(0 * model.backbone(images)))
    maps = activation_maps(probe, images, labels, backbone=model.backbone)
    np.testing.assert_allclose(
        maps.mean(axis=(1, 2)), logits.diagonal() - logits.mean(1), rtol=1e-2, atol=1e-3
    )


@pytest.mark.parametrize(
    "method",
    slow_but_for(["erm", "cace-nd", "casn", "mtl", "arm", "pns-paper", "pns-cace"], "casn", "mtl"),
)
def test_every_kind_of_network_survives_saving(method, tmp_path):
    model = causal_jax.fit(DATA, method=method, targets=["d"], out=tmp_path, **QUICK)
    target = DATA.only(["d"])
    found = causal_jax.load(tmp_path).predict(target)
    np.testing.assert_array_equal(found.probabilities, model.predict(target.inputs).probabilities)
    accuracy = (found.labels == np.array(DATA.classes)[target.labels]).mean()
    assert accuracy == model.summary["unseen"]["d"]["accuracy"]


def test_with_no_targets_each_domain_is_left_out_and_then_all_are_used():
    summary = causal_jax.fit(DATA, method="lda").summary
    assert list(summary["sources"]) == list(summary["unseen"]) == list("abcd")
    assert (
        summary["unseen"]["c"]
        == causal_jax.fit(DATA, method="lda", targets=["c"]).summary["unseen"]["c"]
    )


@pytest.mark.parametrize("classes", [2, 126])
def test_the_default_works_with_one_source_and_any_number_of_classes(classes):
    names = [f"c{i}" for i in range(classes)]
    data = synthetic.features("a", each=10, classes=names, width=160)
    summary = causal_jax.fit((data.inputs, data.labels), trials=1, settings={"segments": 4}).summary
    assert summary["sources"]["all"]["accuracy"] > 0.9
    assert "only one domain" in summary["concerns"][-1]


@pytest.mark.parametrize(("sources", "keep"), [("a", "auto"), ("a", 1), ("ab", "auto")])
def test_settings_go_untried_only_where_all_give_the_same_classifier(sources, keep):
    setup = presets.choose(DATA, settings={"keep": keep})
    workspace, trials = (
        stages.split(DATA, sources, setup, 0),
        registry.trials("pns-balanced", setup, 0),
    )
    answers = {logits(trial.fit(workspace).network, DATA.inputs).tobytes() for trial in trials}
    assert trials[0].is_worth_tuning(len(sources)) == (len(answers) > 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ignore": "trait:0"},
        {"method": "lda", "targets": "c"},
        {"settings": {"basis": "raw"}, "targets": "c"},
        {"method": "pns", "settings": {"basis": "raw", "head_steps": 20}, "targets": "c"},
    ],
)
def test_features_that_are_too_many_to_copy_give_the_same_model(monkeypatch, options):
    copied = causal_jax.fit(DATA, trials=1, **options)
    monkeypatch.setattr("causal_jax.data.rows.LARGE", 1)
    shared = causal_jax.fit(DATA, trials=1, **options)
    assert shared.summary | {"provenance": 0} == copied.summary | {"provenance": 0}
    assert shared.fingerprint() == copied.fingerprint()


def test_a_method_that_needs_both_domains_says_why_none_was_left_out():
    summary = causal_jax.fit(DATA.only("ab"), method="coral", **QUICK).summary
    assert summary["unseen"] == {}
    assert "a could not be left out: coral compares" in summary["concerns"][0]


def test_unreadable_files_are_all_listed_before_any_work_or_skipped(
    photos, tmp_path, private_cache
):
    folder, options = shutil.copytree(photos[0], tmp_path / "photos"), photos[1] | {"method": "lda"}
    for name in ("a/cat/empty.png", "b/dog/blank.jpg"):
        (folder / name).touch()
    with pytest.raises(InputError, match=r"(?s)empty.png.*blank.jpg"):
        causal_jax.fit(folder, **options)
    assert not (private_cache / "features").exists()
    with pytest.warns(DataWarning, match="empty.png"):
        model = causal_jax.fit(folder, skip_unreadable=True, **options)
    with pytest.raises(InputError, match="--skip-unreadable"):
        model.predict(folder / "a")
    with pytest.warns(DataWarning, match="empty.png"):
        assert len(model.predict(folder / "a", skip_unreadable=True).paths) == 24


def test_streaming_gives_the_same_predictions_in_chunks(monkeypatch):
    model = causal_jax.fit(DATA, method="lda", targets=["a"])
    whole = model.predict(DATA.inputs)
    monkeypatch.setattr(causal_jax.classifier.model, "CHUNK", 100)
    chunks = list(model.stream(DATA.inputs))
    assert [len(chunk.paths) for chunk in chunks] == [100, 100, 100, 60]
    np.testing.assert_array_equal(np.concatenate([c.labels for c in chunks]), whole.labels)
    with pytest.raises(InputError, match=r"shape \(5,\), and the model reads \(16,\)"):
        model.predict(DATA.inputs[:, :5])


def test_a_model_is_replaced_only_when_asked_and_leaves_no_stale_scores(tmp_path):
    causal_jax.fit(DATA, targets=["a"], out=tmp_path, trials=1)
    with pytest.raises(InputError, match="--overwrite"):
        causal_jax.fit(DATA, method="lda", out=tmp_path)
    assert causal_jax.load(tmp_path).summary["method"] == "pns-balanced"
    causal_jax.fit(DATA, method="lda", out=tmp_path, overwrite=True)
    assert causal_jax.load(tmp_path).summary["method"] == "lda"
    assert not (tmp_path / "scores.npz").exists()
    assert json.loads((tmp_path / "summary.json").read_text())["provenance"]["versions"]["jax"]


def test_two_fits_cannot_share_a_folder(tmp_path):
    with run_folder.locked(tmp_path), pytest.raises(StorageError, match="another run"):
        causal_jax.fit(DATA, method="lda", out=tmp_path)


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:-9], lambda raw: raw[:-9] + bytes(9), lambda raw: b""]
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    causal_jax.fit(DATA, method="lda", targets=["a"], out=tmp_path)
    file = tmp_path / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        causal_jax.load(tmp_path)


def test_a_model_from_a_later_release_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        causal_jax.fit(DATA, method="lda", targets=["a"], out=tmp_path)
    with pytest.raises(InputError, match="upgrade"):
        causal_jax.load(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pnss"}, "did you mean 'pns'"),
        ({"method": "pns-random"}, "ask for pns"),
        ({"method": "pns-top9"}, "can't keep 9 of 8"),
        ({"method": "lda-swad"}, "leave it off"),
        ({"method": "erm-views"}, "trains on images"),
        ({"method": "nowhere.py:Mine"}, "can't load"),
        ({"method": "cace-d", "targets": list("abc")}, "cace-nd"),
        ({"targets": ["e"]}, "unknown domain"),
        ({"settings": {"colour": 1}}, "unknown setting"),
        ({"backbone": "facebook/dinov2-small"}, "need no backbone"),
        ({"precision": "half"}, "unknown precision"),
        ({"steps": 0}, "too small"),
    ],
)
def test_a_bad_request_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        causal_jax.fit(DATA, **options)


def test_a_registered_method_is_found_by_name(monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    causal_jax.register("firm-lda", dataclasses.replace(registry.find("lda"), shrinkage=9.0))
    assert causal_jax.fit(DATA, method="firm-lda", trials=1).summary["settings"] == {
        "shrinkage": 9.0
    }
    with pytest.raises(InputError, match="taken"):
        causal_jax.register("erm", registry.find("lda"))


def test_a_sample_is_even_and_a_full_fit_reuses_its_features(photos, monkeypatch):
    seen, run = [], extraction.map_batches
    monkeypatch.setattr(extraction, "map_batches", lambda *a: seen.append(len(a[2])) or run(*a))
    with pytest.warns(DataWarning, match="a sample of 36 of 72"):
        causal_jax.fit(photos[0], method="lda", sample=36, **photos[1])
    causal_jax.fit(photos[0], method="lda", **photos[1])
    assert [n for n in seen if n % 64] == [36, 36]  # Altered images come 64 at a time.
