"""Each penalty and update rule, against NumPy written from its definition."""

import dataclasses
import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from flax import nnx
from scipy.special import expit, log_softmax, softmax

from causal_jax.algorithms import Batch, Task, coral, irm, mixup, mmd, rsc, sagnet
from causal_jax.algorithms.registry import METHODS
from causal_jax.algorithms.sand_mask import masked_mean
from causal_jax.algorithms.segment_pns import generative
from causal_jax.models.predictors import reverse_gradient

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)
DATA = synthetic.features("abc")
TASK = Task.of(DATA, synthetic.ON_FEATURES)
ROWS = np.stack([RNG.choice(90, 5) + 90 * domain for domain in range(3)], axis=1).ravel()
X, Y, D = DATA.inputs[ROWS], DATA.labels[ROWS], DATA.domains[ROWS]


def close(value, expected, tolerance=1e-4):
    np.testing.assert_allclose(value, expected, rtol=tolerance, atol=1e-6)


def nll(logits, labels):
    return -log_softmax(np.asarray(logits, float), axis=1)[np.arange(len(labels)), labels]


def mlp(module, x):
    for index, (kernel, bias) in enumerate(module.weights()):
        x = (np.maximum(x, 0) if index else x) @ np.asarray(kernel, float) + np.asarray(bias)
    return x


def encode(model, x=X):
    return np.maximum(mlp(model.network.encoder.body, (x - TASK.mean) / TASK.scale), 0)


def risks(model):
    losses = nll(mlp(model.network.head, encode(model)), Y)
    return np.array([losses[domain == D].mean() for domain in range(3)])


def batch(step=0):
    return Batch(jnp.asarray(X), jnp.asarray(Y), jnp.array(step), jnp.array(100), 3)


def terms(name, step=0, **settings):
    algorithm = METHODS[name].with_settings(settings)
    model = algorithm.build(TASK, nnx.Rngs(0))
    _, after, found = jax.jit(type(algorithm).gradients)(algorithm, model, batch(step), KEY)
    return after, found


def irm_by_differences(logits, labels):
    def slope(z, y):
        return (nll(1.0001 * z, y).mean() - nll(0.9999 * z, y).mean()) / 2e-4

    return np.mean(
        [
            slope(z[::2], y[::2]) * slope(z[1::2], y[1::2])
            for z, y in zip(logits, labels, strict=True)
        ]
    )


@pytest.mark.parametrize("n", [6, 7])
def test_irm_is_the_product_of_two_slopes_on_even_and_odd_batches(n):
    logits, labels = RNG.normal(size=(3, n, 4)), RNG.integers(4, size=(3, n))
    close(irm.irm_penalty(logits, labels), irm_by_differences(logits, labels))


@pytest.mark.parametrize(("step", "weight"), [(9, 1), (10, 10)])
def test_vrex_is_the_variance_of_the_risks_at_weight_one_until_warmed_up(step, weight):
    model, found = terms("vrex", step)
    close(found["cross-entropy"], risks(model).mean())
    close(found["variance"], weight * risks(model).var(), 1e-3)


def test_adam_restarts_when_the_warm_up_ends():
    algorithm, step = METHODS["irm"], jax.jit(irm.IRM.step)
    state, counts = algorithm.init(KEY, TASK), []
    for number in range(8, 12):
        state, _ = step(algorithm, state, batch(number), KEY)
        counts.append(int(state.optimiser["network"].count))
    assert counts == [1, 2, 1, 2]


def test_group_dro_weights_the_domains_by_their_exponentiated_risks():
    model, found = terms("groupdro", eta=3.0)
    weights = softmax(3 * risks(model))
    close(np.exp(model.log_weights[...]), weights)
    close(found["cross-entropy"], weights @ risks(model))


def test_mixup_mixes_inputs_and_labels_with_another_domain():
    model, found = terms("mixup", alpha=2.0)
    partners, shares = map(np.asarray, mixup.draw_pairs(KEY, 3, 2.0))
    assert (partners != np.arange(3)).all()
    other, share = np.arange(15) - D + partners[D], shares[D]
    logits = mlp(
        model.network.head, encode(model, share[:, None] * X + (1 - share[:, None]) * X[other])
    )
    close(
        found["cross-entropy"],
        np.mean(share * nll(logits, Y) + (1 - share) * nll(logits, Y[other])),
    )


@pytest.mark.usefixtures("full_precision")
def test_mldg_adds_the_meta_test_gradient_taken_after_an_inner_step():
    algorithm = METHODS["mldg"].with_settings({"beta": 2.0, "learning_rate": 0.1})
    task = dataclasses.replace(
        TASK, architecture=dataclasses.replace(TASK.architecture, body="identity")
    )
    model, x = algorithm.build(task, nnx.Rngs(0)), np.c_[(X - TASK.mean) / TASK.scale, np.ones(15)]
    weights = np.vstack(model.network.head.weights()[0])

    def gradient(weights, rows):
        return x[rows].T @ (softmax(x[rows] @ weights, axis=1) - np.eye(3)[Y[rows]]) / rows.sum()

    inner = gradient(weights, D != 1)
    expected = inner + 2 * gradient(weights - 0.1 * np.sign(inner), D == 1)
    found = jax.jit(type(algorithm).gradients)(algorithm, model, batch(step=1), KEY)[0]
    close(found["network"]["head"]["layers"][0]["kernel"][...], expected[:-1], 1e-3)


def test_coral_is_the_mean_over_pairs_of_squared_gaps():
    z = RNG.normal(size=(3, 7, 4))
    gaps = [
        np.mean((a.mean(0) - b.mean(0)) ** 2) + np.mean((np.cov(a.T) - np.cov(b.T)) ** 2)
        for a, b in itertools.combinations(z, 2)
    ]
    close(coral.coral_penalty(jnp.asarray(z)), np.mean(gaps))


def test_mmd_is_the_mean_over_pairs_under_seven_kernels():
    def kernel(a, b):
        squared = ((a[:, None] - b) ** 2).sum(axis=2)
        return sum(np.exp(-(10.0**power) * squared) for power in range(-3, 4)).mean()

    z = RNG.normal(size=(3, 7, 4))
    gaps = [kernel(a, a) + kernel(b, b) - 2 * kernel(a, b) for a, b in itertools.combinations(z, 2)]
    close(mmd.mmd_penalty(jnp.asarray(z)), np.mean(gaps))


def test_dann_and_cdann_score_their_domain_predictors():
    model, found = terms("dann")
    close(found["domain"], nll(mlp(model.predictor, encode(model)), D).mean())
    model, found = terms("cdann")
    seen = encode(model) + np.asarray(model.embedding.embedding[...])[Y]
    losses = nll(mlp(model.predictor, seen), D)
    close(found["domain"], np.mean([losses[label == Y].mean() for label in range(3)]))


@pytest.mark.usefixtures("full_precision")
def test_the_gradient_penalty_of_dann_is_the_squared_slope_of_each_loss():
    model, plain = terms("dann")
    z, step = np.asarray(encode(model), float), 1e-6
    slopes = [
        (nll(mlp(model.predictor, z + nudge), D) - nll(mlp(model.predictor, z - nudge), D)) / 2
        for nudge in step * np.eye(z.shape[1])
    ]
    added = terms("dann", slope_weight=3.0)[1]["domain"] - plain["domain"]
    close(added, 3 * np.square(np.divide(slopes, step)).sum(axis=0).mean(), 1e-3)


def test_the_class_embedding_of_cdann_starts_at_unit_variance():
    assert 0.7 < terms("cdann")[0].embedding.embedding[...].std() < 1.3


def test_the_mean_of_mtl_follows_the_current_batch_as_in_domainbed():
    model = METHODS["mtl"].init(KEY, TASK).model
    METHODS["mtl"].loss(model, batch(30), KEY)
    close(model.means[...], [0.99 * encode(model)[d == D].mean(axis=0) for d in range(3)])


def test_the_reversed_gradient_keeps_the_value():
    assert jax.value_and_grad(lambda x: reverse_gradient(x, 0.5) ** 2)(3.0) == (9, -3)


def test_the_two_sides_of_dann_take_turns():
    algorithm = METHODS["dann"]
    start, step = algorithm.init(KEY, TASK), jax.jit(type(algorithm).step)
    for number, moving in enumerate(("predictor", "network")):
        after = step(algorithm, start, batch(number), KEY)[0].model
        for part in ("predictor", "network"):
            assert synthetic.same_weights(getattr(after, part), getattr(start.model, part)) != (
                part == moving
            )


def test_sand_mask_keeps_only_the_gradients_whose_signs_agree():
    gradients = jnp.array([[1.0, 1.0, -2.0], [3.0, -1.0, -2.0]])
    mask = np.array([np.tanh(4 * 0.5 / 2), 0, 1])
    close(masked_mean(gradients, 0.5, 4.0), mask * [2, 0, -2] / mask.mean())


def test_sagnet_swaps_the_style_and_the_content_of_vectors():
    z, donors = jnp.array([[1.0, 3.0], [14.0, 10.0]]), jnp.array([1, 0])
    restyled, refilled = sagnet.randomise(z, donors, jnp.array([[0.0], [1.0]]))
    close(restyled, [[10, 14], [14, 10]])
    close(refilled, [[3, 1], [10, 14]])


def test_rsc_mutes_the_steepest_features_of_the_examples_that_lose_most():
    kernel = jnp.array([[3.0, 0.0], [1.0, 0.0], [0.0, 2.0]])
    z, labels = jnp.array([[1.0, 0, 0], [0.1, 1, 0], [0, 0, 0.5]]), jnp.array([0, 0, 1])
    kept = rsc.challenge(lambda x: x @ kernel, z, labels, 1 / 3, 2 / 3)
    assert kept.tolist() == [[False, True, True], [True, True, True], [True, True, False]]


@pytest.mark.parametrize(("step", "w"), [(19, 0), (20, 1000.0)])
def test_casn_has_the_terms_of_its_release(step, w):
    model, found = terms("casn", step, invariance=1000.0)
    u = encode(model)
    z, delta = mlp(model.network.neck, u), mlp(model.intervener, u)
    plain, moved = mlp(model.network.head, z), mlp(model.network.head, z + delta)
    invariance = irm_by_differences(*([values[d == D] for d in range(3)] for values in (plain, Y)))
    expected = {
        "cross-entropy": nll(plain, Y).mean(),
        "necessity": -0.001 * nll(moved, Y).mean(),
        "size": 0.01 * np.linalg.norm(delta**2 - 1),
        "contrast": -0.1 * np.mean((expit(plain) - expit(moved)) ** 2),
        "prior": 0.5 * (np.mean((z - Y[:, None] / 3) ** 2) + np.mean((u - Y[:, None] / 3) ** 2)),
        "invariance": w * invariance / 15,
    }
    assert found.keys() == expected.keys()
    close([found[name] for name in expected], list(expected.values()), 1e-3)


def test_info_nce_finds_partners_in_both_directions():
    a, b = RNG.normal(size=(2, 5, 4))
    cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    expected = (nll(cosines / 0.2, range(5)) + nll(cosines.T / 0.2, range(5))).mean() / 2
    close(generative.info_nce(jnp.asarray(a), jnp.asarray(b), 0.2), expected)


def test_q_shuffles_whole_segments_independently():
    rows = generative.shuffle_segments(KEY, jnp.arange(20.0)[:, None] * jnp.ones((1, 32)))
    first, second = np.asarray(rows).reshape(20, 2, 16).swapaxes(0, 1)
    for segment in (first, second):
        assert (segment == segment[:, :1]).all()
        assert sorted(segment[:, 0]) == list(range(20))
    assert (first != second).any()


def test_latent_consistency_trains_the_encoder_and_not_the_generator():
    data = synthetic.images()
    pictures = Batch(data.inputs[::15], data.labels[::15], jnp.array(0), jnp.array(1), 2)
    model = generative.Reconstruction().build(Task.of(data, synthetic.ON_IMAGES), nnx.Rngs(0))
    gradients = jax.jit(generative.Reconstruction.gradients)
    weak, strong = (
        gradients(generative.Reconstruction(consistency=c), model, pictures, KEY)[0]
        for c in (0.0, 1.0)
    )
    assert synthetic.same_weights(weak["generator"], strong["generator"])
    assert not synthetic.same_weights(weak["network"], strong["network"])


def test_crossed_views_want_each_image_in_the_look_of_the_other_segments(monkeypatch):
    def view(key, images, warp):  # A look is a small offset, which depends on the place alone.
        return images + 0.001 * jax.random.uniform(key, (len(images), 1))

    monkeypatch.setattr(generative.views, "random_view", view)
    monkeypatch.setattr(generative.CrossedViews, "terms", lambda self, model, *parts: parts)
    model = types.SimpleNamespace(network=types.SimpleNamespace(encoder=lambda x: x))
    images = np.arange(4.0)[:, None]
    batch = types.SimpleNamespace(inputs=images)
    first, second, rest, wanted = generative.CrossedViews().loss(model, batch, KEY)
    assert (first // 1 == images).all() and (second // 1 == images).all()
    assert (rest // 1 != images).all()
    np.testing.assert_allclose(255 * wanted, images + rest % 1, atol=1e-4)
