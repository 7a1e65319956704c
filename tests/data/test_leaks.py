import dataclasses

import numpy as np
import pytest
import synthetic

import causal_jax
from causal_jax import Dataset, Head
from causal_jax.data import checks
from causal_jax.errors import InputError

DATA = synthetic.features("ab", each=10)


def test_a_patient_in_two_domains_is_a_leak_and_two_scans_in_one_are_not():
    [leak] = checks.review(dataclasses.replace(DATA, groups=np.arange(60) % 59)).leaks
    assert "same patient or group is in two domains, a and b (1 example" in leak
    assert checks.review(dataclasses.replace(DATA, groups=np.arange(60) // 2)).leaks == []


@pytest.mark.parametrize(("value", "cause"), [(1.0, "constant"), (1e300, "too large for float32")])
def test_a_refusal_gives_the_true_cause(value, cause):
    with pytest.raises(InputError, match=cause):
        causal_jax.fit((np.full((60, 8), value), DATA.labels), method="lda")


def test_a_domain_too_small_to_split_is_trained_on():
    data = synthetic.features("abc").take(np.r_[0:182, 210:212])
    first, second = (
        causal_jax.fit(each, targets="a", trials=1) for each in (data, data.take(np.arange(180)))
    )
    assert not synthetic.same_weights(first.network, second.network)


def test_a_head_with_one_logit_scores_as_its_two_class_form(tmp_path):
    data = synthetic.cued((0.9, 0.9), each=20)
    data, weight = Dataset.from_arrays(data.inputs, data.labels), np.arange(12.0)[None]
    np.savez(tmp_path / "head.npz", weight=weight, bias=[0.5])
    both = Head(np.hstack([0 * weight.T, weight.T]), np.array([0, 0.5]))
    one, two = (causal_jax.score(data, head=h, segments=4) for h in (tmp_path / "head.npz", both))
    np.testing.assert_array_equal(one.pns, two.pns)
