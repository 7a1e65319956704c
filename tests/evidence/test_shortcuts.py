"""Finding shortcuts in features, and deciding whether to remove them."""

import dataclasses

import numpy as np
import pytest
import synthetic
from scipy import stats

import causal_jax
from causal_jax import Dataset
from causal_jax.evidence.estimates import Mean
from causal_jax.evidence.findings import examine, to_remove
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.suspects import Context
from causal_jax.suspects.instability import interaction


def settled(data):
    evidence = Evidence.of(Context(dataclasses.replace(data, columns={})), 0)
    found = [case.suspect.name for case in examine(evidence).found]
    return found, bool(to_remove(evidence, unasked=True))


def test_a_cue_whose_link_differs_by_source_is_found_and_removed():
    assert settled(synthetic.cued((0.97, 0.7), each=600, signal=1.4)) == (["domain-cue"], True)


def test_a_true_cause_whose_strength_differs_by_source_is_kept():
    data = synthetic.cued((0.5, 0.5), each=600, signal=0.4, strength=0)
    data.inputs[:, 2] += np.where(data.domains, 1.0, 2.5) * (2 * data.labels - 1)
    assert settled(data) == (["domain-cue"], False)


def test_skewed_class_shares_and_shifted_domains_raise_at_most_five_alarms_in_a_hundred():
    alarms = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sites, classes, n = rng.integers(2, 5), rng.integers(2, 4), 360
        shares = rng.dirichlet(np.full(classes, 1.5), sites)
        site = rng.integers(sites, size=n)
        y = (rng.random(n)[:, None] > shares.cumsum(axis=1)[site]).sum(axis=1)
        z = rng.normal(size=(n, 8)) + rng.uniform(1, 3) * np.eye(8)[y]
        z += (seed % 2) * rng.normal(size=(sites, 8))[site]
        alarms += bool(settled(Dataset.from_arrays(z, y, site))[0])
    assert alarms <= 5


def test_the_interaction_sees_a_changed_gap_and_neither_shift():
    data = synthetic.cued((0.5, 0.5))
    noise = np.random.default_rng(0).normal(size=(len(data), 3))
    effects = np.stack([5 * data.labels, 5 * data.domains, 0.6 * data.labels * data.domains], 1)
    assert (interaction(noise + effects, data) < 0.001).tolist() == [False, False, True]


@pytest.mark.parametrize("hits", [0, 31, 40])
def test_a_rate_has_wilsons_interval_and_over_patients_clopper_and_pearsons(hits):
    right, oracle = np.arange(40) < hits, stats.binomtest(hits, 40).proportion_ci
    rate = Mean.of(right, np.ones(40), None).rate()
    assert (rate.low, rate.high) == pytest.approx(tuple(oracle(method="wilson")), abs=1e-4)
    for copies in (1, 5):
        units = np.arange(40).repeat(copies)
        rate = Mean.of(right[units], np.ones(len(units)), units).rate()
        assert (rate.low, rate.high) == pytest.approx(tuple(oracle(method="exact")), abs=1e-4)


@pytest.mark.parametrize("planted", [True, False])
def test_score_names_the_segment_that_holds_a_shortcut_and_invents_none(tmp_path, planted):
    causal_jax.score(
        synthetic.cued((0.95, 0.6) if planted else (0.5, 0.5), seed=1), segments=6, out=tmp_path
    )
    text = causal_jax.write_report(tmp_path)
    assert ("It shows in segment 0." in text) == planted
    assert text.startswith("Shortcut:") == planted
