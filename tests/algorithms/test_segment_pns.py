import dataclasses

import numpy as np
import pytest
import synthetic

from causal_jax import Dataset
from causal_jax.algorithms.segment_pns import method
from causal_jax.algorithms.segment_pns.method import SegmentPNS
from causal_jax.algorithms.segment_pns.tuned import TunedPNS
from causal_jax.evidence.accuracy import by_domain
from causal_jax.evidence.examples import Examples
from causal_jax.training.trials import fit_best
from causal_jax.training.workspace import Workspace


def with_shortcut():
    """Eight segments of two. 2 and 5 are causal; 7 gives the class in source a and nowhere else."""
    rng, labels, domains = np.random.default_rng(0), np.arange(1800) % 4, np.arange(1800) // 600
    code = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    z = rng.normal(size=(1800, 8, 2))
    z[:, [2, 5]] += code[labels, None]
    z[:, 7] = (
        0.2 * z[:, 7]
        + 2
        * code[
            np.select([domains == 0, domains == 1], [labels, rng.permutation(labels)], 3 - labels)
        ]
    )
    return Dataset.from_arrays(z.reshape(1800, 16), labels, np.array(list("abt"))[domains])


DATA = with_shortcut()


@pytest.fixture(scope="module")
def workspace():
    return Workspace(synthetic.sources(DATA.only("ab")), synthetic.ON_FEATURES)


@pytest.mark.parametrize("ranking", ["worst-case", "joint"])
def test_selection_drops_a_shortcut_and_beats_its_controls(workspace, ranking):
    fitted, _ = fit_best([SegmentPNS(basis="raw", keep=2, ranking=ranking)], workspace)
    assert set(fitted.order[:2]) == {2, 5}
    found = by_domain(Examples.answered_by(fitted, DATA.only("t")))["t"]
    assert found.accuracy > max(found.controls.values()) + 0.1


def test_the_retrained_head_ignores_the_other_segments(workspace):
    network = SegmentPNS(basis="raw", keep=2).fit(workspace).network
    z = DATA.inputs[:5]
    changed = z + 100 * ~np.isin(np.arange(16) // 2, [2, 5])[None]
    np.testing.assert_array_equal(network(z), network(changed))


def test_variants_share_their_scores(workspace):
    two, three = (SegmentPNS(basis="raw", keep=k).fit(workspace) for k in (2, 3))
    assert two.heads is three.heads
    assert (two.k, three.k) == (2, 3)


def test_auto_keeps_more_than_the_gap_says_when_the_sources_need_them(workspace, monkeypatch):
    top_k = method.pns.top_k
    monkeypatch.setattr(
        method.pns, "top_k", lambda s, k, **rule: top_k(s, 1 if k == "auto" else k, **rule)
    )
    assert SegmentPNS(basis="raw").fit(workspace).k >= 2


def test_stage_one_never_sees_a_label():
    sources, setup = (
        synthetic.sources(synthetic.images()),
        dataclasses.replace(synthetic.ON_IMAGES, steps=5),
    )
    relabelled = dataclasses.replace(
        sources, train=dataclasses.replace(sources.train, labels=sources.train.labels[::-1])
    )
    first, second = (
        SegmentPNS(head_steps=20, keep=3).fit(Workspace(s, setup)).network
        for s in (sources, relabelled)
    )
    assert synthetic.same_weights(first.encoder, second.encoder)
    assert not synthetic.same_weights(first.head, second.head)


def test_tuning_goes_on_from_the_selection_and_reads_only_the_kept_segments():
    place = Workspace(synthetic.sources(synthetic.images()), synthetic.ON_IMAGES)
    settings = {"head_steps": 20, "keep": 3}
    selected, tuned = SegmentPNS(**settings).fit(place), fit_best([TunedPNS(**settings)], place)[0]
    idle = TunedPNS(**settings, tuning_rate=0.0).fit(place)
    assert synthetic.same_weights(idle.network, selected.network)
    assert tuned.kept == selected.kept
    for role, read in (("model", tuned.kept), ("bottom", tuned.order[-3:]), ("all", range(8))):
        [fitted] = tuned.family[role]
        rows = np.asarray(fitted.network.head.layers[0].kernel[...]).any(axis=1)
        np.testing.assert_array_equal(rows, np.isin(np.arange(128) // 16, read))
        assert not synthetic.same_weights(fitted.network.encoder, selected.network.encoder)
