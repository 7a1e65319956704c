"""The closed forms behind some suspects, against general solvers."""

import numpy as np
import pytest
import synthetic
from scipy.stats import false_discovery_control

from causal_jax.algorithms.linear import Scaling
from causal_jax.evidence.annotation import Annotator
from causal_jax.evidence.examples import Examples
from causal_jax.evidence.findings import examine
from causal_jax.evidence.out_of_fold import Evidence
from causal_jax.suspects import Context
from causal_jax.suspects.column import Column
from causal_jax.suspects.domain_cue import DomainCue
from causal_jax.suspects.instability import discoveries
from causal_jax.suspects.statistic import Statistic


def test_discoveries_are_scipys():
    rng = np.random.default_rng(0)
    for p in (rng.random(rng.integers(1, 30)) ** 4 for _ in range(100)):
        assert (discoveries(p) == (false_discovery_control(p) <= 0.05)).all()
    assert not len(discoveries(np.array([])))


def test_the_domain_cue_is_what_least_squares_leaves_of_uneven_and_missing_cells():
    data = synthetic.features().take(np.r_[0:10, 30:90, 95:130, 180:300, 340:360])
    scaling, counts = Scaling.of(data.inputs, embedded=False), data.counts()
    z, cells = scaling(data.inputs), np.argwhere(counts > 0)
    design = np.c_[np.eye(4)[data.domains], np.eye(3)[data.labels]]
    rest = z - design @ np.linalg.lstsq(design, z)[0]
    means = [rest[(data.domains == d) & (data.labels == c)].mean(axis=0) for d, c in cells]
    expected = np.linalg.svd(np.sqrt(counts[counts > 0])[:, None] * means)[2][:2]
    found = DomainCue(data, scaling).values(data)
    np.testing.assert_allclose(abs(found), abs(z @ expected.T), atol=1e-3)


@pytest.mark.parametrize("foreign", [False, True])
def test_a_suspect_that_never_varies_is_cleared(foreign):
    data = synthetic.images("a", each=23)
    logits = np.eye(3)[data.labels] + np.random.default_rng(0).normal(size=(len(data), 3))
    evidence = Evidence.of(Context(data, foreign=foreign), 0, logits)
    [case] = examine(evidence, among=[Statistic("size")]).cases
    assert case.is_cleared and not case.conflicts.any()


def test_a_cue_that_is_always_right_in_training_still_conflicts_in_a_test():
    taught, test = (synthetic.cued((usual,), each=40) for usual in (1.0, 0.5))
    context = Context(taught)
    findings = examine(Evidence.of(context, 0), among=[Column("cue", context)])
    shown = Annotator(findings).annotated(Examples(test, np.full((len(test), 2), 0.5)))
    misleads = (test.columns["cue"] == "1") != test.labels
    assert misleads.any() and (shown.more["conflicts:column:cue"] == misleads).all()
