"""The branches that only an accelerator takes, run on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from causal_jax.models import conv_forms
from causal_jax.models.conv import convolve


def as_on(platform, monkeypatch):
    def choose(*arguments, default, **branches):
        return branches.get(platform, default)(*arguments)

    monkeypatch.setattr(jax.lax, "platform_dependent", choose)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_convolution_in_bfloat16_rounds_only_its_inputs(monkeypatch, platform, size):
    rng = np.random.default_rng(0)
    shapes = (2, 6, 6, 8), (size, size, 8, 4)
    narrow = [jnp.asarray(rng.normal(size=shape), jnp.bfloat16) for shape in shapes]
    wide = [each.astype(jnp.float32) for each in narrow]
    as_on(platform, monkeypatch)
    ours, back = jax.vjp(lambda x, k: convolve.__wrapped__(x, k, 1), *narrow)
    exact, exact_back = jax.vjp(lambda x, k: conv_forms.plain(x, k, 1), *wide)
    np.testing.assert_allclose(ours, exact, atol=1e-4)
    for found, expected in zip(back(exact), exact_back(exact), strict=True):
        assert np.abs(found.astype(jnp.float32) - expected).max() < 0.02 * np.abs(expected).max()
