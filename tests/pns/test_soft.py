"""Scores that can be trained on, and the ranking under `jit`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import softmax

from causal_jax import Head, pns
from causal_jax.errors import InputError

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
Z, KERNEL = (RNG.normal(size=shape).astype("f4") for shape in ((8, 6), (6, 3)))
MASKS, LABEL = np.eye(3, dtype=bool).repeat(2, axis=1), int((Z[0] @ KERNEL).argmax())


def rates(kernel, z, plain=False, **options):
    """As many draws as donors, which takes each of them once."""
    head = (lambda rows: rows @ kernel) if plain else Head(kernel, jnp.zeros(3))
    return pns.per_example(KEY, head, z[0], LABEL, z, MASKS, draws=8, **options)


@pytest.mark.parametrize("plain", [False, True])
def test_soft_scores_are_the_mean_probabilities_of_the_hybrids(plain):
    own = softmax(Z[0] @ KERNEL / 2)
    without = softmax(np.where(MASKS[:, None], Z, Z[0]) @ KERNEL / 2, axis=2).mean(axis=1)
    alone = softmax(np.where(MASKS[:, None], Z[0], Z) @ KERNEL / 2, axis=2).mean(axis=1)
    nc, suffices = without[:, LABEL], alone[:, LABEL]
    expected = 1 - suffices, nc, own[LABEL] * (1 - nc) * suffices, without @ own
    np.testing.assert_allclose(
        rates(KERNEL, Z, plain, soft=True, temperature=2.0), expected, atol=1e-5
    )


@pytest.mark.parametrize("plain", [False, True])
def test_their_gradients_match_finite_differences(plain):
    soft = jax.jit(lambda kernel, z: rates(kernel, z, plain, soft=True))
    check_grads(soft, (KERNEL, Z), order=1, eps=1e-2, atol=2e-3, rtol=2e-2)
    assert abs(jax.grad(lambda kernel: soft(kernel, Z).pns.sum())(KERNEL)).max() > 0.01


def test_they_tend_to_the_counts_as_they_cool():
    hard = np.array(rates(KERNEL, Z))
    gaps = [
        abs(np.array(rates(KERNEL, Z, soft=True, temperature=t)) - hard).max()
        for t in (1, 0.1, 1e-4)
    ]
    assert gaps[0] > gaps[1] > gaps[2] and gaps[2] < 1e-5
    with pytest.raises(InputError, match="above 0"):
        rates(KERNEL, Z, soft=True, temperature=0.0)


@pytest.mark.parametrize("argument", [0, 1])
def test_the_counts_refuse_a_gradient_but_may_be_reported_beside_a_loss(argument):
    with pytest.raises(InputError, match="soft=True"):
        jax.jit(jax.grad(lambda *given: rates(*given).pns.sum(), argument))(KERNEL, Z)
    with_counts = jax.grad(lambda k, z: ((z @ k).sum(), rates(k, z)), argument, has_aux=True)
    np.testing.assert_allclose(jax.jit(with_counts)(KERNEL, Z)[1], rates(KERNEL, Z))


@pytest.mark.parametrize("wrap", [lambda k: Head(k, np.zeros(3)), lambda k: lambda z: z @ k])
def test_estimate_says_what_to_differentiate_in_its_place(wrap):
    def loss(kernel):
        return pns.estimate(KEY, wrap(kernel), Z, np.arange(8) % 3, None, segments=3).pns.sum()

    with pytest.raises(InputError, match="per_example, with soft=True"):
        jax.grad(loss)(KERNEL)


def test_scores_cross_jit_and_rank_as_they_do_on_the_host():
    head, labels = Head(KERNEL, np.zeros(3)), (Z @ KERNEL).argmax(axis=1)
    scores = pns.estimate(KEY, head, Z, labels, list("ab") * 4, segments=3)

    def ranked(scores, weight):
        best = pns.top_k(scores, 2, agreement_weight=weight)
        return best, pns.auto_k(scores), pns.pairwise(scores).mean, scores.errors.pns

    for traced, plain in zip(jax.jit(ranked)(scores, 0.5), ranked(scores, 0.5), strict=True):
        np.testing.assert_allclose(traced, plain, atol=1e-6)
    assert jax.jit(lambda same: same)(scores).domains == ("a", "b")
    with pytest.raises(InputError, match="static number"):
        jax.jit(lambda scores: pns.top_k(scores, "auto"))(scores)
    with pytest.raises(InputError, match="intervals can't run under jit"):
        jax.jit(pns.intervals)(scores)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layer", ["norm", "dropout"])
def test_a_linen_model_is_refused_only_in_training_mode(layer, training):
    first = (
        nn.BatchNorm(not training)
        if layer == "norm"
        else nn.Dropout(0.5, deterministic=not training)
    )
    model = nn.Sequential([first, nn.Dense(3)])
    weights = model.init(KEY, Z)

    def score():
        def classify(rows):
            return 1e-3 * model.apply(weights, rows, mutable=["batch_stats"], rngs=KEY)[0]

        return pns.estimate(KEY, classify, Z, np.arange(8) % 3, None, segments=3, draws=2)

    if training:
        with pytest.raises(InputError, match="two answers for one row"):
            score()
    else:
        assert score().sf.shape == (1, 3)


@pytest.mark.parametrize("bias", [True, False])
def test_a_head_is_made_of_a_linen_layer_or_its_parameters(bias, full_precision):
    layer = nn.Dense(3, use_bias=bias, bias_init=nn.initializers.ones)
    variables = layer.init(KEY, Z)
    for given in (layer.bind(variables), variables, variables["params"]):
        np.testing.assert_allclose(Head.of(given)(Z), layer.apply(variables, Z), atol=1e-5)
    with pytest.raises(InputError, match="bound or as its parameters"):
        Head.of(layer)
