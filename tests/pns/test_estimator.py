import dataclasses
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal
from pns import oracle
from pns.oracle import SCATTERED, stacked

from causal_jax import Head, pns

KEY = jax.random.key(0)
GROUPS = list(SCATTERED.values())


def estimate(classify, *data, key=KEY, **options):
    return pns.estimate(key, classify, *data, **{"segments": SCATTERED} | options)


def truth(problem, **pool):
    return oracle.scores(oracle.in_numpy(problem.head), *problem[1:], GROUPS, **pool)


def relu_layer(kernel, hidden):
    return hidden.clip(0) @ kernel


@pytest.mark.parametrize("seed", range(4))
def test_exact_scores_equal_the_oracle_with_very_unequal_domains(seed):
    problem = oracle.problem(seed=seed)
    scores = estimate(*problem)
    assert (scores.method, scores.draws) == ("exact", 185)
    assert_allclose(stacked(scores), truth(problem), atol=1e-6)
    right = oracle.in_numpy(problem.head)(problem.z).argmax(axis=1) == problem.labels
    assert_allclose(scores.accuracy, [right[problem.domains == d].mean() for d in range(3)])
    assert scores.counts.tolist() == [150, 30, 5]


def test_worked_case():
    z = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    reads_first = Head(np.array([[-1, 1], [0, 0]]), np.zeros(2))
    expected = [[[0, 0.5]], [[0.5, 1]], [[0.5, 0]], [[0.5, 1]]]
    scores = estimate(reads_first, z, z[:, 0] > 0, None, segments=2)
    assert stacked(scores).tolist() == expected
    assert pns.cross_domain(scores).tolist() == [-0.5, -1.5]


def test_scores_by_class_and_by_pair_of_domains_equal_the_oracle():
    head, z, labels, domains = oracle.problem()
    labels[domains == 2] = 0
    scores, logits = estimate(head, z, labels, domains), oracle.in_numpy(head)
    rates = oracle.each_example(logits, z, labels, GROUPS, z, oracle.donor_weights(domains))
    for domain, label in np.ndindex(3, 3):
        cell = (domains == domain) & (labels == label)
        expected = rates[cell].mean(axis=0) if cell.any() else np.full((4, 3), np.nan)
        assert_allclose(np.stack(scores.by_class)[:, domain, label], expected, atol=1e-6)

    changed = [
        1 - oracle.scores(logits, z, labels, domains, GROUPS, z[pool], domains[pool])[3]
        for pool in (domains == j for j in range(3))
    ]
    expected, proxy = np.stack(changed, axis=1), pns.pairwise(scores)
    assert_allclose(proxy.by_pair, expected, atol=1e-6)
    assert_allclose(proxy.mean, expected[~np.eye(3, dtype=bool)].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("separate_pool", [False, True])
def test_sampling_has_no_bias(separate_pool):
    problem, pool = oracle.problem(), {}
    if separate_pool:
        other = oracle.problem(sizes=(7, 90), seed=1)
        pool = {"donors": other.z, "donor_domains": other.domains}
    expected = truth(problem, **pool)
    assert_allclose(stacked(estimate(*problem, **pool)), expected, atol=1e-6)
    runs = [
        stacked(estimate(*problem, key=key, method="additive", draws=8, **pool))
        for key in jax.random.split(KEY, 50)
    ]
    error = np.std(runs, axis=0) / np.sqrt(len(runs))
    assert 0 < error.max() < 0.007
    assert (np.abs(np.mean(runs, axis=0) - expected) <= 4.5 * error + 1e-6).all()


@pytest.mark.parametrize("as_tail", [False, True])
def test_a_model_on_the_host_is_never_called_twice_at_once(as_tail):
    busy, overlaps = threading.Lock(), []

    def in_numpy(rows):
        rows = np.asarray(rows)
        overlaps.append(busy.locked())
        with busy:
            time.sleep(0.002)
        return rows

    z = np.random.default_rng(0).normal(size=(64, 2))
    classify = Head(np.eye(2), np.zeros(2), in_numpy) if as_tail else in_numpy
    estimate(classify, z, z.argmax(axis=1), None, segments=2, draws=8, chunk=128)
    assert len(overlaps) > 16
    assert not any(overlaps)


def test_fast_general_and_host_paths_agree_on_a_deep_head():
    first, z, labels, domains = oracle.problem()
    second = np.random.default_rng(1).normal(size=(3, 3)).astype(np.float32)
    head = Head(first.kernel, first.bias, Partial(relu_layer, second))

    def in_numpy(rows):
        return relu_layer(second, oracle.in_numpy(first)(rows))

    expected = oracle.scores(in_numpy, z, labels, domains, GROUPS)
    fast, general, host = (
        estimate(classify, z, labels, domains, draws=512)
        for classify in (head, lambda rows: head(rows), in_numpy)
    )
    assert (fast.method, general.method, host.method) == ("additive", "general", "general")
    assert fast.draws >= 512
    assert_allclose(stacked(fast), expected, atol=0.02)
    assert_allclose(stacked(general), stacked(fast), atol=1e-4)
    assert_allclose(stacked(host), stacked(fast), atol=1e-4)
    exact = estimate(head, z, labels, domains, method="exact")
    assert_allclose(stacked(exact), expected, atol=1e-6)


def test_equal_slices_and_many_classes_equal_the_oracle():
    head, *data = oracle.problem(classes=20)
    expected = oracle.scores(oracle.in_numpy(head), *data, [[0, 1], [2, 3], [4, 5]])
    assert_allclose(stacked(estimate(head, *data, segments=3)), expected, atol=1e-6)


def test_theorem_1_causal_segments_outrank_spurious_ones():
    """The shortcut is the stronger signal in the large domain, and is reversed in a small one."""
    rng = np.random.default_rng(0)
    domains = np.repeat([0, 1, 2], [400, 50, 50])
    labels = rng.integers(2, size=500)
    sign = 2 * labels - 1
    shortcut = sign * np.array([2.0, 0.0, -0.5])[domains]
    signal = np.stack([0 * sign, shortcut, sign, shortcut, 0 * sign, sign], axis=1)
    z = signal + 0.8 * rng.normal(size=(500, 6))
    weights = np.linalg.lstsq(z, sign)[0]
    head = Head(np.stack([-weights, weights], axis=1), np.zeros(2))
    scores = estimate(head, z, labels, domains, segments=[[0, 4], [1, 3], [2, 5]])
    for ranking in pns.RANKINGS:
        assert pns.top_k(scores, 1, ranking=ranking).tolist() == [2]
        assert pns.intervals(scores, ranking=ranking).difference(2, 1)[0] > 0
    assert scores.nc[0, 1] < scores.nc[0, 0] - 0.05, "the fitted head should use the shortcut"


def test_the_key_fixes_the_result_and_the_chunk_changes_nothing():
    problem = oracle.problem()
    for options in ({"method": "additive", "draws": 8}, {"method": "exact"}):
        scores, chunked = estimate(*problem, **options), estimate(*problem, chunk=50, **options)
        assert_array_equal(stacked(estimate(*problem, **options)), stacked(scores))
        assert_array_equal(stacked(chunked), stacked(scores))
        assert_allclose(chunked.errors, scores.errors, atol=1e-6)
    first, legacy, other = (
        stacked(estimate(*problem, key=key, method="additive", draws=8))
        for key in (KEY, jax.random.PRNGKey(0), jax.random.key(1))
    )
    assert_array_equal(first, legacy)
    assert not np.array_equal(first, other)


def test_new_weights_data_and_keys_do_not_retrace_and_are_used():
    traces = []

    class Model(nnx.Module):
        def __init__(self):
            self.layer = nnx.Linear(6, 3, use_bias=False, rngs=nnx.Rngs(0))

        def classify(self, z):
            traces.append(z.shape)
            return self.layer(z)

    model = Model()
    estimate(model.classify, *oracle.problem()[1:])
    traces.clear()
    head, z, _, domains = oracle.problem(sizes=(100, 90, 40), seed=1)
    model.layer.kernel[...] = jnp.asarray(head.kernel)
    labels = (z @ head.kernel).argmax(axis=1)
    scores = estimate(model.classify, z, labels, domains, key=jax.random.key(1))
    assert not traces
    assert scores.accuracy.tolist() == [1, 1, 1]


def test_names_memory_maps_and_other_types_change_nothing(tmp_path):
    head, z, labels, domains = oracle.problem()
    expected = stacked(estimate(head, z, labels, domains))
    np.save(tmp_path / "z.npy", z.astype(np.float64))
    names = np.array(["photo", "art", "cartoon"], object)[domains]
    scores = estimate(head, np.load(tmp_path / "z.npy", mmap_mode="r"), labels * 1.0, list(names))
    assert (scores.domains, scores.segments) == (("art", "cartoon", "photo"), ("a", "b", "c"))
    assert_allclose(stacked(scores), expected[:, [1, 2, 0]], atol=1e-6)
    assert_array_equal(stacked(estimate(head, *map(jnp.asarray, (z, labels, domains)))), expected)


def test_draws_stop_once_the_ranking_is_settled():
    head, z, _, domains = oracle.problem(sizes=(350, 350, 350))
    reads_b = Head(head.kernel * (np.arange(6) == 1)[:, None], head.bias)
    data = z, oracle.in_numpy(reads_b)(z).argmax(axis=1), domains
    early = estimate(reads_b, *data, draws=16, until=pns.settled(1))
    assert (early.draws, pns.top_k(early, 1).tolist()) == (8, [1])
    blurred = pns.Rates(*(1000 * part for part in early.influence))
    assert not pns.settled(1)(dataclasses.replace(early, influence=blurred))
    full = estimate(reads_b, *data, draws=16, until=lambda scores: False)
    assert full.draws == 16
    assert_allclose(stacked(full), stacked(early), atol=0.03)


@pytest.mark.parametrize("options", [{"method": "exact"}, {"method": "additive", "balanced": True}])
def test_scores_without_errors_are_the_same_and_claim_no_error(options):
    full, bare = (estimate(*oracle.problem(), errors=e, **options) for e in (True, False))
    assert_array_equal(stacked(bare), stacked(full))
    assert np.isnan(bare.errors).all() and bare.errors.pns.shape == full.errors.pns.shape
    with pytest.raises(ValueError, match="needs the errors"):
        estimate(*oracle.problem(), errors=False, until=pns.settled(1))
