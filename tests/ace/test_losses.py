"""Triplets and the contrastive losses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from causal_jax import Head, ace
from causal_jax.errors import InputError

KEY = jax.random.key(0)
# Anchors 0 and 1 have one positive and one negative each, and anchor 2 has no positive.
LABELS = np.array([0, 0, 1])
VECTORS = np.array([[2.0, 0.0], [0.0, 3.0], [3.0, 4.0]], np.float32)
HEAD = Head(np.array([[1.0, -2.0], [0.5, 0.0]]), np.zeros(2))

LOSSES = {
    "triplet": lambda z, y, mask: ace.triplet_loss(z, ace.sample_triplets(KEY, y, mask=mask)),
    "margin": lambda z, y, mask: ace.margin_loss(z, ace.sample_triplets(KEY, y, mask=mask)),
    "nt-xent": lambda z, y, mask: ace.nt_xent_loss(z, y, mask=mask),
    "penalty": lambda z, y, mask: ace.penalty(KEY, HEAD, z, y, center=0.0, mask=mask),
}
WITH_GRADIENT = {name: jax.jit(jax.value_and_grad(loss)) for name, loss in LOSSES.items()}


def test_distance_sums_over_features_and_classes_and_is_flat_where_they_agree():
    a, b = np.array([[[1.0, -2.0], [3.0, 4.0]]]), np.array([[[0.0, 2.0], [3.0, 1.0]]])
    value, slope = jax.jit(jax.value_and_grad(lambda a: ace.distance(a, b)[0]))(a)
    assert value == 8
    assert slope.tolist() == [[[1, -1], [0, 1]]]


def test_losses_by_hand():
    @jax.jit
    def losses(vectors):
        triplets = ace.sample_triplets(KEY, LABELS)
        return (
            ace.triplet_loss(vectors, triplets, margin=0.25),
            ace.triplet_loss(vectors, triplets, margin=-0.5),
            ace.margin_loss(vectors, triplets, margin=0.3),
            ace.nt_xent_loss(vectors, LABELS, temperature=0.5),
            ace.penalty(KEY, HEAD, vectors, LABELS, center=0.0, margin=0.25),
        )

    # For the pairs 01, 02 and 12: distances 5, 5, 4 and cosines 0, 0.6, 0.8. HEAD weights the two
    # features by 3 and 0.5, which makes the distances 7.5, 5, 9.5.
    totals = [0.25 + 1.25, 0 + 0.5, 1 + 1.1, np.log((1 + np.exp(1.2)) * (1 + np.exp(1.6))), 2.75]
    np.testing.assert_allclose(losses(VECTORS), np.divide(totals, 3), rtol=1e-5)


def test_nt_xent_averages_over_several_positives():
    z, labels = np.random.default_rng(0).normal(size=(5, 2)), np.array([0, 0, 0, 1, 1])
    unit = z / np.linalg.norm(z, axis=1, keepdims=True)
    odds = np.exp(unit @ unit.T / 0.1) * (1 - np.eye(5))
    terms = [
        -np.log(odds[i, (labels == labels[i]) & (np.arange(5) != i)] / odds[i].sum()).mean()
        for i in range(5)
    ]
    loss, _ = WITH_GRADIENT["nt-xent"](z, labels, np.ones(5, bool))
    assert loss == pytest.approx(np.mean(terms), rel=1e-5)


@pytest.mark.parametrize("name", LOSSES)
def test_padding_changes_nothing_and_gradients_match_finite_differences(name):
    z = np.concatenate([VECTORS + np.array([0.1, 0.3]) * [[1], [2], [4]], np.ones((2, 2))])
    labels, mask = np.array([0, 0, 1, 1, 0]), np.arange(5) < 3
    loss, gradient = WITH_GRADIENT[name](z, labels, mask)
    assert loss == pytest.approx(float(jax.jit(LOSSES[name])(z[:3], LABELS, None)), rel=1e-6)
    assert np.any(gradient[:3])
    assert not np.any(gradient[3:])
    step = 1e-2 * np.random.default_rng(0).normal(size=z.shape)
    up, down = (WITH_GRADIENT[name](z + move, labels, mask)[0] for move in (step, -step))
    assert (up - down) / 2 == pytest.approx(np.vdot(gradient, step), rel=0.02)


@pytest.mark.parametrize("name", LOSSES)
def test_degenerate_batches_give_finite_losses_and_gradients(name):
    z, everyone = np.random.default_rng(0).normal(size=(5, 2)), np.ones(5, bool)
    one_class, all_different, mixed = np.zeros(5, int), np.arange(5), np.array([0, 0, 1, 1, 2])
    for labels, mask in [(one_class, everyone), (all_different, everyone), (mixed, ~everyone)]:
        loss, gradient = WITH_GRADIENT[name](z, labels, mask)
        assert loss == 0
        assert not np.any(gradient)
    for rows in (z, np.zeros_like(z), np.ones_like(z)):
        loss, gradient = WITH_GRADIENT[name](rows, mixed, everyone)
        assert np.isfinite(loss)
        assert np.isfinite(gradient).all()


def test_triplets_are_valid_for_random_labels_and_masks():
    rng = np.random.default_rng(0)
    sample = jax.jit(ace.sample_triplets)
    for classes in rng.integers(1, 8, 50):
        labels, mask = rng.integers(classes, size=7), rng.random(7) < 0.8
        triplets = jax.device_get(sample(KEY, labels, mask=mask))
        for i in range(7):
            others = [j for j in range(7) if j != i and mask[i] and mask[j]]
            positives = [j for j in others if labels[j] == labels[i]]
            negatives = [j for j in others if labels[j] != labels[i]]
            assert triplets.valid[i] == bool(positives and negatives)
            if triplets.valid[i]:
                assert triplets.positive[i] in positives
                assert triplets.negative[i] in negatives


def test_positives_and_negatives_are_uniform_and_independent():
    sample = jax.jit(jax.vmap(lambda key: ace.sample_triplets(key, jnp.array([0, 0, 0, 1, 1, 2]))))
    triplets = jax.device_get(sample(jax.random.split(KEY, 6000)))
    drawn = np.stack([triplets.positive[:, 0], triplets.negative[:, 0]])
    np.testing.assert_allclose(
        np.unique(drawn, axis=1, return_counts=True)[1], [1000] * 6, atol=120
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ace.distance(VECTORS, VECTORS[:1]), "both must be"),
        (lambda: ace.sample_triplets(KEY, np.eye(3)), "one class index"),
        (lambda: ace.sample_triplets(KEY, LABELS[:0]), "one class index"),
        (lambda: ace.sample_triplets(KEY, LABELS, mask=np.ones(2)), "must match labels"),
        (lambda: ace.nt_xent_loss(VECTORS[:2], LABELS), "one label for each"),
        (lambda: ace.nt_xent_loss(VECTORS, LABELS, temperature=0), "must be positive"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("seed", range(3))
def test_the_hardest_relative_triplets_match_a_loop_and_have_no_scale(seed):
    rng = np.random.default_rng(seed)
    vectors, labels = rng.normal(size=(9, 4, 2)).astype("f4"), rng.permutation(9) % 3
    vectors += 3 * labels[:, None, None] * (labels[:, None, None] > 1)
    hinges = []
    for anchor, label in enumerate(labels):
        apart = abs(vectors - vectors[anchor]).sum(axis=(1, 2))
        near, far = apart[labels == label].max(), apart[labels != label].min()
        hinges.append(max((near - far) / (near + far) + 0.1, 0))
    for scale in (1e-3, 1, 1e3):
        given = scale * vectors, ace.hardest_triplets(scale * vectors, labels)
        loss, share = (
            f(*given, margin=0.1, relative=True) for f in (ace.triplet_loss, ace.active_share)
        )
        assert (loss, share) == pytest.approx(
            (np.mean(hinges), np.mean(np.array(hinges) > 0)), 1e-4
        )
    assert 0 < share < 1
