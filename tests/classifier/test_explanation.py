"""One answer, explained, against swaps that are really made."""

from pathlib import Path

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax.errors import InputError

DATA = synthetic.cued((0.92,), each=1500, seed=1, signal=0.8)


@pytest.fixture(scope="module")
def model():
    return causal_jax.fit(DATA, method="erm-balanced", trials=1)


def test_an_estimated_swap_gives_what_the_model_says_to_the_real_one(model):
    agreed = []
    for z in synthetic.cued((0.5,), each=40, seed=2, signal=0.8).inputs:
        told = model.explain(z)
        [cue] = [segment for segment in told.segments if segment.name == "trait:0"]
        donor, own = (
            DATA.inputs[DATA.labels == DATA.classes.index(told.donor)].mean(0),
            np.arange(12) == 1,
        )
        real = model.predict(np.array([np.where(own, donor, z), np.where(own, z, donor)]))
        agreed.append(real.labels == [cue.without, cue.alone])
    assert (np.mean(agreed, axis=0) > 0.9).all()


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
    assert Path("predictions.explained.html").read_text(encoding="utf-8").count("<table>") == 4


def test_a_model_of_an_earlier_release_says_that_it_cannot():
    old = causal_jax.load(Path(__file__).parents[1] / "formats/v2/fit")
    with pytest.raises(InputError, match="earlier release"):
        old.explain(np.zeros((16, 16, 3), np.uint8))
