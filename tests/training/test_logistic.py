import numpy as np
import synthetic
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from causal_jax.training import logistic

DATA = synthetic.features("ab", noise=2.0)


def test_each_weighting_gives_what_scikit_learn_does():
    weights = np.random.default_rng(0).random((2, len(DATA)))
    found = logistic.fit(DATA.inputs, DATA.labels, 3, decay=0.05, weights=weights)
    for logits, w in zip(found(DATA.inputs), weights, strict=True):
        oracle = LogisticRegression(C=1 / 0.05, tol=1e-8).fit(DATA.inputs, DATA.labels, w / w.sum())
        chances = np.exp(log_softmax(logits, axis=1))
        np.testing.assert_allclose(chances, oracle.predict_proba(DATA.inputs), atol=0.01)


def test_offsets_that_tell_the_class_leave_nothing_to_learn():
    options = {"decay": 0.05, "weights": np.ones(len(DATA))}
    told = logistic.fit(DATA.inputs, DATA.labels, 3, offsets=20 * np.eye(3)[DATA.labels], **options)
    plain = logistic.fit(DATA.inputs, DATA.labels, 3, **options)
    assert abs(told.kernel).max() < 1e-3 < abs(plain.kernel).max()


def test_balancing_makes_the_domain_say_nothing_of_the_class():
    data = DATA.take(np.r_[0:10, 30:90, 90:130, 150:165])
    totals = np.zeros((2, 3))
    np.add.at(
        totals, (data.domains, data.labels), logistic.balancing_weights(data.labels, data.domains)
    )
    np.testing.assert_allclose(totals, 1 / 6)


def test_blocks_of_rows_in_half_precision_change_nothing(monkeypatch):
    rng, data = np.random.default_rng(0), synthetic.features("ab", each=200, noise=2.0)
    options = {"weights": rng.random(len(data)), "offsets": rng.normal(size=(len(data), 3))}
    whole = logistic.fit(data.inputs, data.labels, 3, decay=0.05, **options)
    monkeypatch.setattr(logistic.cells, "BLOCK", 100)
    monkeypatch.setattr(logistic, "LARGE", 1)
    pieces = logistic.fit(data.inputs, data.labels, 3, decay=0.05, **options)
    np.testing.assert_allclose(pieces(data.inputs), whole(data.inputs), atol=0.01)


def test_models_that_read_some_columns_are_those_of_the_columns_alone():
    reads = np.random.default_rng(0).random((4, DATA.inputs.shape[1])) < 0.5
    weights = np.ones(len(DATA))
    found = logistic.fit(DATA.inputs, DATA.labels, 3, decay=0.05, weights=weights, reads=reads)
    for logits, kernel, read in zip(found(DATA.inputs), found.kernel, reads, strict=True):
        x = DATA.inputs[:, read]
        oracle = LogisticRegression(C=1 / 0.05 / len(x), tol=1e-8).fit(x, DATA.labels)
        chances = np.exp(log_softmax(logits, axis=1))
        np.testing.assert_allclose(chances, oracle.predict_proba(x), atol=0.01)
        assert not kernel[~read].any()


def test_a_model_with_nothing_to_learn_stays_blank_beside_one_that_learns():
    noise = logistic.cells.residuals(
        np.random.default_rng(0).normal(size=(len(DATA), 2)), DATA.labels
    )
    x = np.hstack([DATA.inputs, noise])
    reads = [is_noise := np.arange(x.shape[1]) >= DATA.inputs.shape[1], ~is_noise]
    weights = logistic.balancing_weights(DATA.labels, DATA.domains)
    found = logistic.fit(x, DATA.labels, 3, decay=0.01, weights=weights, reads=np.array(reads))
    assert not found(x)[0].any() and found(x)[1].any()


def test_a_heavy_decay_leaves_small_weights_that_still_tell_the_class():
    x = 0.01 * (DATA.inputs - DATA.inputs.mean(axis=0))
    found = logistic.fit(x, DATA.labels, 3, decay=1e3, weights=np.ones(len(x)))
    means = np.stack([x[DATA.labels == label].mean(axis=0) for label in range(3)], axis=1)
    assert found(x)[0].argmax(axis=1).tolist() == (x @ means).argmax(axis=1).tolist()


def test_a_model_is_the_same_alone_or_with_others():
    rng = np.random.default_rng(0)
    each = {
        "weights": rng.random((5, len(DATA))) ** np.arange(1, 6)[:, None],
        "reads": rng.random((5, DATA.inputs.shape[1])) < np.linspace(0.3, 1, 5)[:, None],
    }

    def logits(models):
        given = {name: values[models] for name, values in each.items()}
        return logistic.fit(DATA.inputs, DATA.labels, 3, decay=0.01, **given)(DATA.inputs)

    alone = np.concatenate([logits([model]) for model in range(5)])
    np.testing.assert_allclose(logits(slice(None)), alone, atol=1e-5)
