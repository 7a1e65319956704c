"""What every kind of suspect must do. A kind is tested by being registered."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax
from causal_jax.commands import stages
from causal_jax.errors import InputError
from causal_jax.suspects import Context, Suspect, register, registry
from causal_jax.suspects.pairing import swapped
from causal_jax.training import presets
from causal_jax.training.setup import Reviewed

TYPED = {
    "part:0 to part:255": "part: 3, 5",
    "words:PHRASE": "grass,water",
    "trait:0 to trait:11": "Trait: 2",
}
"""What a user would type for a choice that stands for many names."""


class Describer:
    def of_images(self, images):
        return images.mean(axis=(1, 2)) / 255

    def of_phrases(self, phrases):
        return np.array(
            [[len(phrase) % 3, len(phrase) % 5, ord(phrase[-1]) % 7] for phrase in phrases]
        )


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """Two domains of images with a background and a stamp, as `fit` prepares them."""
    data = dataclasses.replace(synthetic.scenes((0.95, 0.7), each=30), numbers=np.arange(120))
    data.inputs[data.columns["ground"] == "water", 2:14, 2:14] = synthetic.STAMP
    backbone = str(write_tiny_backbone(tmp_path_factory.mktemp("tiny"), "dinov2"))
    setup = presets.choose(data, backbone=backbone, size=48)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSAL_JAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        data = stages.features(data, setup, tokens=True)
    marks = tmp_path_factory.mktemp("marks") / "marks.csv"
    marks.write_text("path,side\n" + "".join(f"{row},{row % 2}\n" for row in range(0, 120, 3)))
    TYPED["examples:FILE.csv"] = f"examples:{marks}"
    return Context.fitted_on(data, data, dataclasses.replace(setup, describer=Describer()), 0)


def members(kind, context):
    typed = [TYPED.get(choice, choice) for choice in kind.choices(context)]
    assert typed, "the fixture must offer something of every kind"
    return [kind.named(name, context) for name, _ in registry.parse(typed, context)]


@pytest.mark.parametrize("kind", registry.KINDS)
def test_a_name_leads_back_to_the_same_suspect(kind, context):
    for suspect in [*members(kind, context), *kind.find(context)]:
        assert registry.kind_of(suspect.name) is kind
        assert registry.parse(suspect.name, context) == ((suspect.name, None),)
        [signed] = json.loads(json.dumps(registry.signed([suspect])))
        for again in (
            kind.named(suspect.name, context),
            registry.found(Reviewed(*signed), context),
        ):
            np.testing.assert_allclose(again.values(context.data), suspect.values(context.data))
        assert re.fullmatch(r"[^A-Z].*[^.]", kind.subject(suspect.name))


@pytest.mark.parametrize("kind", registry.KINDS)
def test_an_examples_values_depend_on_neither_its_label_nor_the_other_examples(kind, context):
    data, rows = context.data, np.arange(0, 120, 7)
    blind = dataclasses.replace(data.take(rows), labels=np.zeros(len(rows), int))
    for suspect in members(kind, context):
        values = suspect.values(data)
        assert values.ndim == 2 and len(values) == len(data) and np.isfinite(values).all()
        np.testing.assert_allclose(suspect.values(blind), values[rows], atol=1e-5)


@pytest.mark.parametrize("kind", registry.KINDS)
def test_pictures_and_swaps_are_of_the_examples(kind, context):
    data = context.data
    for suspect in members(kind, context):
        for rows in suspect.pictures(data, 8).values():
            assert 0 < len({*rows.tolist()} & {*range(len(data))}) == len(rows) <= 8
        if swap := suspect.swap(data):
            rows = np.flatnonzero(swap.possible)
            level = suspect.values(data)[rows, 0]
            high, low = rows[[level.argmax(), level.argmin()]]
            [mixed] = swapped(swap, data, np.array([[high, low]])).inputs
            assert (mixed.shape, mixed.dtype) == (data.images.shape[1:], np.uint8)
            assert (mixed != data.images[high]).any() or level.max() == level.min(), suspect.name


def test_no_other_file_asks_what_kind_a_suspect_is():
    package = Path(causal_jax.__file__).parent
    asks = re.compile(
        r"""(suspect|shortcut|\bs)\.(kind|name) (==|!=|in|not in) \(?["']|"column:" """
    )
    files = [*package.rglob("*.py"), *package.rglob("*.html")]
    assert [file.name for file in files if asks.search(file.read_text(encoding="utf-8"))] == []


def test_only_a_new_kind_with_a_free_name_is_registered():
    with pytest.raises(InputError, match="subclass of Suspect"):
        register(object)
    with pytest.raises(InputError, match="'blur' is taken"):
        register(type("Blur", (Suspect,), {"name": "blur"}))
