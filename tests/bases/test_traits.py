"""The numerical parts of finding traits, each against a slow and obvious version."""

import numpy as np
import pytest
from scipy.stats import norm

from causal_jax._internal import cells
from causal_jax.bases.modes import Modes
from causal_jax.bases.traits import Traits, independent


@pytest.mark.parametrize("seed", range(3))
def test_the_independent_components_are_the_sources(seed):
    rng = np.random.default_rng(seed)
    sources = np.c_[rng.laplace(size=(900, 2)), rng.integers(2, size=900), rng.random(900)]
    mixed = 5 + sources @ rng.normal(size=(4, 4))
    alike = np.corrcoef((mixed @ independent(mixed, seed)).T, sources.T)[:4, 4:]
    assert (abs(alike).max(axis=0) > 0.99).all()
    assert independent(mixed[:, [0, 0, 0]], seed).shape == (3, 1)


def test_modes_recover_a_mixture_in_any_units_and_find_none_in_a_gaussian():
    rng = np.random.default_rng(0)
    labels = rng.choice([2, 7], 6000, p=[0.75, 0.25])
    shares = np.where(labels == 2, 0.2, 0.7)
    upper, noise = rng.random(6000) < shares, rng.normal(size=6000)
    values = 5 * upper + noise
    columns = np.c_[values, 1e5 + values / 100, noise + labels, 0 * noise]
    plain, scaled, single, constant = Modes.of_each(columns, labels)

    mixture = (1 - shares) * norm.pdf(values) + shares * norm.pdf(values, 5)
    gains = [
        np.mean(np.log(mixture[own]) - norm.logpdf(values[own], *norm.fit(values[own])))
        for own in (labels == 2, labels == 7)
    ]
    for found in (plain, scaled):
        assert found.shares == pytest.approx([0.2, 0.7], abs=0.02)
        assert (found.gap, found.gain) == pytest.approx((5, min(gains)), rel=0.02)
        assert ((found.upper > 0.5) == upper).mean() > 0.99
    assert (plain.middle, scaled.middle) == pytest.approx((2.5, 1e5 + 0.025), abs=0.05)
    assert single.surety < 3 < plain.surety and np.isfinite(constant.suspicion)


@pytest.mark.parametrize("unit_length", [False, True])
def test_a_trait_is_measured_from_the_mean(unit_length):
    z, mean, directions = (np.random.default_rng(0).normal(size=s) for s in [(9, 5), 5, (5, 2)])
    scaled = z / np.linalg.norm(z, axis=1, keepdims=True) if unit_length else z
    np.testing.assert_allclose(
        Traits(unit_length, mean, directions)(z), (scaled - mean) @ directions, atol=1e-12
    )


def test_residuals_and_moments_are_the_same_in_blocks(monkeypatch):
    monkeypatch.setattr(cells, "BLOCK", 42)
    rng = np.random.default_rng(0)
    z, labels, domains = rng.normal(size=(50, 3)), rng.choice([0, 4], 50), rng.integers(3, size=50)
    own = [z[(labels == c) & (domains == d)].mean(0) for c, d in zip(labels, domains, strict=True)]
    np.testing.assert_allclose(cells.residuals(z, labels, domains), z - own, atol=1e-12)
    np.testing.assert_allclose(cells.moments(z), [z.mean(axis=0), z.var(axis=0)])


def test_a_constant_column_has_no_variance_at_all(monkeypatch):
    monkeypatch.setattr(cells, "BLOCK", 42)
    assert not cells.moments(np.tile(np.float32([0.1, 1e30, -2020.7]), (1000, 1)))[1].any()
