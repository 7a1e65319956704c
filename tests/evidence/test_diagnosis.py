"""The clinical figures against scikit-learn, and their intervals against simulated patients."""

import dataclasses

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.calibration import calibration_curve

from causal_jax import Dataset
from causal_jax.evidence.accuracy import surest_mistakes
from causal_jax.evidence.diagnosis import diagnoses
from causal_jax.evidence.examples import Examples
from causal_jax.rule import Rule


def patients(count, each, seed, ties=False):
    """Images of one patient share their class and most of their noise."""
    rng, who = np.random.default_rng(seed), np.arange(count).repeat(each)
    sick = (rng.random(count) < 0.3)[who]
    chance = expit(2 * sick - 1.5 + rng.normal(size=count)[who] + 0.3 * rng.normal(size=len(who)))
    chance = chance.round(1).clip(0.01, 0.99) + 0.001 if ties else chance
    data = Dataset.from_arrays(chance[:, None], 1 * sick, who % 2)
    data = dataclasses.replace(data, groups=who if each > 1 else None)
    return Examples(data, np.column_stack([1 - chance, chance]), rule=Rule(cutoffs=(0.7, 0.3)))


@pytest.mark.parametrize("seed", range(4))
def test_each_sites_figures_are_scikit_learns(seed):
    examples = patients(100, 3, seed, ties=seed % 2)
    rows = examples.data.domains == 1
    y, p = examples.data.labels[rows], examples.probabilities[rows, 1]
    found = diagnoses(examples)[2]
    truth, said = calibration_curve(y, p, n_bins=15)
    sizes = np.histogram(p, 15, (0, 1))[0]
    expected = {
        "auc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "sensitivity": metrics.recall_score(y, p > 0.3),
        "specificity": metrics.recall_score(y, p > 0.3, pos_label=0),
        "calibration_error": np.average(abs(truth - said), weights=sizes[sizes > 0]),
    }
    assert (found.where, found.label) == ("domain=1", "1")
    assert {name: found[name].value for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("count", "each"), [(40, 8), (150, 1)])
def test_intervals_hold_the_truth_and_are_not_needlessly_wide(count, each):
    truth = diagnoses(patients(100_000, 1, 0))[0]
    samples = [diagnoses(patients(count, each, seed))[0] for seed in range(1, 201)]
    for name in ("auc", "average_precision", "sensitivity", "specificity", "calibration_error"):
        found = [sample[name] for sample in samples]
        assert np.mean([e.low <= truth[name].value <= e.high for e in found]) >= 0.9, name
        assert np.mean([e.high - e.low for e in found]) < 10 * np.std([e.value for e in found]), (
            name
        )


def test_the_surest_mistakes_are_those_furthest_past_the_threshold():
    data, p = Dataset.from_arrays(np.eye(4), [0, 0, 1, 0]), np.array([0.11, 0.45, 0.05, 0.02])
    examples = Examples(data, np.c_[1 - p, p], rule=Rule(cutoffs=(0.9, 0.1)))
    assert surest_mistakes(examples).tolist() == [1, 2, 0]
