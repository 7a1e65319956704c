"""Finding shortcuts in features, and deciding whether to remove them."""

import dataclasses
import functools

import numpy as np
import pytest
import synthetic
from scipy import stats

import causal_jax
from causal_jax import Dataset
from causal_jax.evidence.estimates import Mean

pytestmark = pytest.mark.filterwarnings("ignore::causal_jax.errors.DataWarning")
fit = functools.partial(causal_jax.fit, method="erm-balanced", trials=1)


def settled(data):
    """The shortcuts of a default fit, and whether each was removed unasked."""
    summary = causal_jax.fit(dataclasses.replace(data, columns={}), trials=1).summary
    return [(each["name"], each["removed"]) for each in summary["shortcuts"]]


def test_a_true_cause_whose_strength_differs_by_source_is_not_accused():
    data = synthetic.cued((0.5, 0.5), each=600, signal=0.4, strength=0)
    data.inputs[:, 2] += np.where(data.domains, 1.0, 2.5) * (2 * data.labels - 1)
    assert settled(data) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_true_cause_is_not_accused_because_one_source_has_wrong_labels(seed):
    """That source has nothing to lose by a removal, and every cause looks weaker there."""
    rng = np.random.default_rng(seed)
    y, site = rng.integers(2, size=(2, 4000))
    z = rng.normal(size=(4000, 8)) + np.outer(2 * y - 1, [1.5, 0.4, 0, 0, 0, 0, 0, 0])
    given = y ^ (rng.random(4000) < 0.47 * site)
    assert settled(Dataset.from_arrays(z, given, site)) == []


@pytest.mark.parametrize(
    ("width", "usual", "wrong"), [(200, (0.95, 0.7), 0.2), (300, (0.9, 0.9), 0.3)]
)
def test_no_unasked_removal_harms_a_new_domain_when_features_are_many_and_labels_wrong(
    width, usual, wrong
):
    rng = np.random.default_rng(1)
    y, site = rng.integers(2, size=2400), np.arange(2400) % 3
    cue = y ^ (rng.random(2400) > np.array([*usual, 0.5])[site])
    z = rng.normal(size=(2400, width))
    z[:, :2] += 3 * np.c_[y, cue] - 1.5
    data = Dataset.from_arrays(z, y ^ (rng.random(2400) < wrong * (site == 1)), site)
    kept, default = (
        causal_jax.fit(data, targets=["2"], trials=1, settings={"remove": remove}).summary
        for remove in ("never", "auto")
    )
    assert default["unseen"]["2"]["accuracy"] > kept["unseen"]["2"]["accuracy"] - 0.02


def test_skewed_class_shares_and_shifted_domains_raise_at_most_one_alarm_in_twenty():
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sites, classes, n = 2, 3, 360
        shares = rng.dirichlet(np.full(classes, 1.5), sites)
        site = rng.integers(sites, size=n)
        y = (rng.random(n)[:, None] > shares.cumsum(axis=1)[site]).sum(axis=1)
        z = rng.normal(size=(n, 8)) + rng.uniform(1, 3) * np.eye(8)[y]
        z += (seed % 2) * rng.normal(size=(sites, 8))[site]
        alarms += bool(fit(Dataset.from_arrays(z, y, site)).summary["shortcuts"])
    assert alarms <= 1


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
    assert ("It shows in segment 0." in (tmp_path / "report.html").read_text("utf-8")) == planted
    assert text.startswith("Shortcut:") == planted
