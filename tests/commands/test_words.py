"""Words, with a stand-in for SigLIP that knows three phrases and gives noise for the others."""

import shutil
import zlib

import numpy as np
import pytest
import synthetic
from conftest import slow_but_for
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.backbones.phrases import Describer
from causal_jax.errors import DataWarning, InputError

KNOWN = ["a photo of grass", "a photo of open water", "a photo of printed text"]
SCENES, FAIR = synthetic.scenes(), synthetic.scenes((0.5,), each=100, seed=1)


def noise(content, width=64):
    return np.random.default_rng(zlib.crc32(content)).normal(size=width) / 8


@pytest.fixture
def options(tmp_path, monkeypatch):
    def of_images(self, images):
        green, blue = images[:, 0, 0, 1] > 100, images[:, 0, 0, 2] > 100
        stamped = images[:, 24, 24].min(axis=1) == 255
        rest = [noise(image.tobytes()) for image in images]
        return np.column_stack([green, blue, stamped, rest]) * 0.1

    def of_phrases(self, phrases):
        return np.array([[*np.equal(KNOWN, p), *0.1 * noise(p.encode())] for p in phrases])

    monkeypatch.setattr(Describer, "of_images", of_images)
    monkeypatch.setattr(Describer, "of_phrases", of_phrases)
    folders = (str(write_tiny_backbone(tmp_path / kind, kind)) for kind in ("dinov2", "siglip"))
    return dict(zip(("backbone", "describer"), folders, strict=True)) | {"size": 48, "trials": 1}


@pytest.mark.parametrize(
    "ignore", slow_but_for(["grass, open water", "words:grass"], "words:grass")
)
def test_phrases_are_ignored_and_prediction_needs_no_second_model(options, ignore, tmp_path):
    causal_jax.fit(SCENES, ignore=ignore, out=tmp_path / "run", **options)
    shutil.rmtree(options.pop("describer"))
    mended, plain = (
        causal_jax.evaluate(model, FAIR, by="ground").worst_group.accuracy
        for model in (tmp_path / "run", causal_jax.fit(SCENES, **options))
    )
    assert mended > plain + 0.15
    causal_jax.write_report(tmp_path / "run")
    assert "fit phrase 1 best" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_describing_names_what_matches_and_nothing_else(options):
    summary = causal_jax.fit(SCENES, describe=True, **options).summary
    found = [*summary["shortcuts"], *summary["open"]]
    assert set(found[0]["description"].split(" or ")) == {"grass", "open water"}
    named = {phrase for each in found for phrase in each.get("description", "grass").split(" or ")}
    assert named == {"grass", "open water"}


def test_a_typing_mistake_downloads_nothing_and_a_class_name_gets_a_warning(options, monkeypatch):
    small = SCENES.take(np.arange(0, 400, 10))
    with pytest.warns(DataWarning, match="names the class dog"):
        causal_jax.fit(small, ignore="words:two dogs", method="erm-balanced", **options)
    monkeypatch.delattr(Describer, "checkpoint")
    with pytest.raises(InputError, match="did you mean 'background'"):
        causal_jax.fit(small, ignore="backgrond", **options)
