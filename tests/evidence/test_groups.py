"""Intervals and tests count patients, and not their images."""

import dataclasses
import itertools
import runpy

import jax
import numpy as np
import pytest
from conftest import EXPERIMENTS

import causal_jax
from causal_jax import Dataset, PNSSelector, pns
from causal_jax.evidence.estimates import Mean, clearest_gap

simulation = runpy.run_path(str(EXPERIMENTS / "checks/coverage.py"))


@pytest.mark.parametrize("patients", simulation["PATIENTS"])
def test_intervals_of_accuracy_and_of_a_cost_cover(patients):
    rng = np.random.default_rng(0)
    for run, *kind in (("accuracy", "all right or all wrong, 70%"), ("cost",)):
        told, not_told = np.mean([simulation[run](rng, patients, *kind) for _ in range(500)], 0)
        assert told >= 0.93
        assert not_told < 0.7


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("patients", [150, 2500])
def test_pns_errors_over_patients_are_those_of_one_row_each(patients, balanced):
    """Each patient is at both sites, with the same features."""
    z, labels = simulation["features"](np.random.default_rng(0), np.arange(patients), 1.0)
    who, options = np.arange(patients).repeat(4), {"segments": 3, "balanced": balanced}
    key, head = jax.random.key(0), simulation["HEAD"]
    once = pns.estimate(key, head, z, labels, None, **options)
    repeated = key, head, z[who], labels[who], np.arange(len(who)) % 2
    told, not_told = (pns.estimate(*repeated, **options, groups=g) for g in (who, None))
    np.testing.assert_array_equal(told.pns, not_told.pns)
    np.testing.assert_allclose(told.errors.pns[:, 0], once.errors.pns[0, 0], rtol=0.2)
    assert (not_told.errors.pns[:, 0] < 0.75 * once.errors.pns[0, 0]).all()


def clinic(patients=120, each=8, width=40):
    rng, who = np.random.default_rng(0), np.arange(patients).repeat(each)
    z = rng.normal(size=(patients, width))[who] + 0.3 * rng.normal(size=(len(who), width))
    return dataclasses.replace(Dataset.from_arrays(z, who % 2, who // 2 % 2), groups=who)


def test_fit_and_score_hand_the_groups_to_the_scores(tmp_path):
    data = clinic()
    causal_jax.fit(data, out=tmp_path, trials=1)
    for scores in (pns.Scores.load(tmp_path / "scores.npz"), causal_jax.score(data)):
        assert len(scores.influence.pns) < scores.counts.sum() / 2


def test_the_selector_scores_patients_that_it_did_not_fit_on():
    data = clinic(width=160)
    told, not_told = (
        PNSSelector().fit(data.inputs, data.labels, groups=groups).scores_.accuracy[0]
        for groups in (data.groups, None)
    )
    assert told < 0.7 < 0.9 < not_told


@pytest.mark.parametrize("seed", range(10))
def test_the_clearest_gap_is_the_best_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    values, sites = 1.0 * (rng.random(200) < 0.7), rng.geometric(0.3, 200)
    units = rng.integers(40, size=200) if seed % 2 else None
    means = [Mean.of(values, 1.0 * (sites == site), units) for site in np.unique(sites)]
    gaps = [a.minus(b) for a, b in itertools.permutations(means, 2)]
    found = clearest_gap(means)
    assert found.value / found.error == pytest.approx(max(gap.value / gap.error for gap in gaps))
