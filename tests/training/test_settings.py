import itertools

import jax
import numpy as np
import pytest

from causal_jax.algorithms.registry import METHODS
from causal_jax.errors import DivergedError, InputError
from causal_jax.training.fitted import Fitted
from causal_jax.training.trials import best_trial


def test_text_is_converted_to_each_settings_type():
    changes = {"keep": "4", "swad": "True", "shared": "1,5", "shrinkage": "1e-1", "basis": "raw"}
    found = METHODS["pns"].with_settings(changes).as_dict()
    assert [found[name] for name in changes] == [4, True, [1, 5], 0.1, "raw"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kep": 3}, "did you mean 'keep'"),
        ({"keep": "many"}, "keep='many'"),
        ({"basis": "pca"}, "aligned"),
        ({"shrinkage": -1}, "at least 0"),
        ({"shrinkage": "nan"}, "out of range"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        METHODS["pns"].with_settings(changes)


def test_the_first_trial_is_the_default_and_all_methods_try_the_same_rates():
    assert METHODS["irm"].sample(3, 0, {}) == METHODS["irm"]
    irm, erm = (
        [METHODS[name].sample(3, t, {}).learning_rate for t in range(5)] for name in ("irm", "erm")
    )
    assert irm == erm
    assert len(set(irm)) == 5
    assert METHODS["irm"].sample(3, 2, {"weight": None}).weight == 100


def test_different_methods_have_different_structures():
    kinds = {type(method): jax.tree.structure(method) for method in METHODS.values()}
    for (first, one), (second, other) in itertools.combinations(kinds.items(), 2):
        assert one != other, (first, second)


def test_a_method_never_gets_the_compiled_program_of_another_with_the_same_fields():
    # The cache confuses two equal structures only when their hashes collide, so it takes many.
    kinds = [type(f"Kind{n}", (type(METHODS["mmd"]),), {"number": n}) for n in range(200)]
    number = jax.jit(lambda method: method.number)
    assert [int(number(kind())) for kind in kinds] == list(range(200))


def test_the_trial_that_validates_best_is_chosen_and_a_tie_goes_to_the_default():
    runs = [Fitted(None, None, np.array(each)) for each in ([0.5, 0.7], [0.9, 0.8], [0.8, 0.9])]
    assert best_trial([DivergedError("NaN"), *runs]) == 2
