"""What makes `fit` quick must not change what it gives."""

import dataclasses

import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones.backbone import unchanging
from causal_jax.backbones.hub import load_backbone
from causal_jax.commands import folds, stages
from causal_jax.suspects import registry

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")


def figures(model):
    return {key: value for key, value in model.summary.items() if key != "provenance"}


def test_a_fold_is_thinned_only_where_every_cell_keeps_plenty(monkeypatch):
    monkeypatch.setattr(folds, "ENOUGH_EXAMPLES", 400)
    monkeypatch.setattr(folds, "ENOUGH_IN_A_CELL", 50)
    data, taught, split = synthetic.cued((0.5,) * 3, each=500), [], stages.split
    monkeypatch.setattr(
        stages,
        "split",
        lambda d, names, *rest: taught.append(len(d.only(names))) or split(d, names, *rest),
    )
    model = causal_jax.fit(data, method="erm-balanced")
    assert taught[0] == 3000 and taught[1:] == pytest.approx([400] * 3, rel=0.15)
    assert [each["examples"] for each in model.summary["unseen"].values()] == [1000] * 3
    rare = data.take(np.arange(460, len(data)))
    assert folds._thinned(rare, ("a", "b"), 0) is rare


def test_a_refit_reuses_the_parts_of_the_same_images_alone(tmp_path, monkeypatch, private_cache):
    tiny = {"backbone": str(write_tiny_backbone(tmp_path, "dinov2")), "size": 48, "trials": 1}
    data, fits, fit = synthetic.scenes(each=30), [], causal_jax.Parts.fit
    monkeypatch.setattr(causal_jax.Parts, "fit", lambda *given: fits.append(1) or fit(*given))
    first = causal_jax.fit(data, **tiny)
    assert figures(causal_jax.fit(data, **tiny)) == figures(first) and len(fits) == 1

    [file] = private_cache.rglob("parts.npz")
    file.write_bytes(file.read_bytes()[:200])
    assert figures(causal_jax.fit(data, **tiny)) == figures(first) and len(fits) == 2
    causal_jax.fit(dataclasses.replace(data, inputs=data.inputs[:, ::-1]), **tiny)
    assert len(fits) == 3


def test_a_kind_is_looked_for_once_and_is_given_the_traits(monkeypatch):
    given = []

    class Watcher(causal_jax.suspects.Suspect):
        name = "watcher"

        @classmethod
        def find(cls, context):
            given.append(context.traits)
            return []

    monkeypatch.setattr(registry, "KINDS", [*registry.KINDS, Watcher])
    causal_jax.fit(synthetic.features(), targets="a", trials=1)
    assert len(given) == 1 and given[0] is not None


def test_a_backbone_is_hashed_afresh_after_a_fit(tmp_path):
    backbone = load_backbone(write_tiny_backbone(tmp_path, "dinov2"), size=48)
    with unchanging():
        before = backbone.fingerprint()
    backbone.net.class_token.set_value(backbone.net.class_token[...] + 1)
    with unchanging():
        assert backbone.fingerprint() != before
