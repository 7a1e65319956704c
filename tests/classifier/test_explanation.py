"""One answer, explained, against swaps that are really made."""

from pathlib import Path

import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

import causal_jax

DATA = synthetic.cued((0.92,), each=1500, seed=1, signal=0.8)


@pytest.fixture(scope="module")
def model():
    return causal_jax.fit(DATA, method="erm-balanced", trials=1)


def test_the_cue_is_named_where_it_misled_the_model(model):
    fair = synthetic.cued((0.0,), each=10, seed=2, signal=0.8)
    wrong = model.predict(fair.inputs).labels != np.array(fair.classes)[fair.labels]
    told = [model.explain(z).sentence for z in fair.inputs[wrong]]
    assert np.mean([each.startswith("With trait:0 as in a typical") for each in told]) > 0.8


def test_each_change_of_an_image_has_the_answer_that_the_model_gives_it(tmp_path):
    data, tiny = synthetic.scenes(each=20), str(write_tiny_backbone(tmp_path, "dinov2"))
    model = causal_jax.fit(data, backbone=tiny, size=48, trials=1)
    changes = model.explain(data.inputs[0]).changes
    real = model.predict(np.stack([change.image for change in changes]))
    assert real.labels.tolist() == [change.answer for change in changes] != []
    assert real.confidence == pytest.approx([change.confidence for change in changes], abs=1e-3)
    assert "the background painted out" in [change.what for change in changes]


def test_a_moved_model_explains_and_the_command_writes_a_page(model, command):
    model.save("moved")
    np.savez("new.npz", features=DATA.inputs[:4])
    assert str(causal_jax.load("moved").explain(DATA.inputs[0])) == str(
        model.explain(DATA.inputs[0])
    )
    for _ in range(2):
        code, shown = command("predict moved new.npz --explain")
        assert (
            code == 0 and f"new.npz#0 is called {model.predict(DATA.inputs[:1]).labels[0]}" in shown
        )
    assert Path("predictions.explained.html").read_text(encoding="utf-8").count("<strong>") == 4
