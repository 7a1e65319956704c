import jax
import numpy as np
import pytest
import synthetic
from scipy import linalg
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from causal_jax._internal import cells
from causal_jax.bases import aligned
from causal_jax.data import rows


def by_definition(data):
    z = data.inputs.astype(float)
    cells = [
        [z[(data.domains == d) & (data.labels == c)] for d in np.unique(data.domains)]
        for c in np.unique(data.labels)
    ]
    means = np.array([[cell.mean(0) for cell in row] for row in cells])
    within = np.mean([np.cov(cell.T, bias=True) for row in cells for cell in row], axis=0)
    across = np.mean([np.cov(row.T, bias=True) for row in means], axis=0)
    return np.cov(means.mean(1).T, bias=True), within, across


def scatter_of(data):
    return aligned.scatter(data.inputs, data.labels, data.domains, len(data.classes))


@pytest.mark.parametrize("seed", range(3))
def test_the_shared_directions_solve_the_generalised_eigenproblem(seed):
    data = synthetic.features("abc", seed=seed, classes=list("vwxyz"))
    data = data.take(np.random.default_rng(seed).random(len(data)) < 0.3 + 0.3 * data.domains)
    between, within, across = (m / scatter_of(data).scale ** 2 for m in by_definition(data))
    metric = within + 2 * across + 0.5 * np.eye(16)
    expected = linalg.eigh(between, metric)[1][:, ::-1][:, :4]
    found = aligned.aligned_basis(scatter_of(data), domain_weight=2.0, shrinkage=0.5).directions
    np.testing.assert_allclose(np.abs(found[:, :4]), np.abs(expected), atol=1e-3)
    np.testing.assert_allclose(found.T @ metric @ found, np.eye(found.shape[1]), atol=1e-3)


@pytest.mark.parametrize(
    ("classes", "sizes"), [(2, [1] * 8), (7, [2] * 8), (126, [42, 42, 41] + [42] * 5)]
)
def test_segments_are_sized_from_the_number_of_classes(classes, sizes):
    data = synthetic.features("ab", each=3, classes=[f"c{i}" for i in range(classes)], width=340)
    basis = aligned.aligned_basis(scatter_of(data))
    assert [len(group) for group in basis.segments.groups] == sizes
    assert sorted(sum(basis.segments.groups, ())) == list(range(basis.directions.shape[1]))


def test_without_shrinkage_the_discriminant_is_scikit_learns():
    data = synthetic.features("ab", noise=3)
    kernel, bias = aligned.discriminant(scatter_of(data), shrinkage=0.0)
    z = (data.inputs - data.inputs.mean(axis=0)) / np.sqrt(data.inputs.var(axis=0).mean())
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(z, data.labels)
    np.testing.assert_allclose(kernel.T, theirs.coef_, atol=1e-4)
    assert ((z @ kernel + bias).argmax(1) == theirs.predict(z)).all()


@pytest.mark.parametrize("domains", [1, 2, 5])
@pytest.mark.parametrize(("examples", "decay"), [(100, 0.8), (1500, 0.8), (1500, 0.0)])
def test_the_other_directions_of_wide_features_are_the_leading_ones(domains, examples, decay):
    rng, width = np.random.default_rng(domains), 600
    labels, sites = rng.integers(3, size=examples), rng.integers(domains, size=examples)
    z = rng.normal(size=(examples, width)) + 0.3 * rng.normal(size=(3, width))[labels]
    z = (z * np.arange(1, width + 1) ** -decay).astype("f4")
    found = aligned.scatter(z, labels, sites, 3)
    shared, rest = np.split(aligned.aligned_basis(found).directions, [2], axis=1)
    within, across = found.within.astype(float), found.across.astype(float)
    metric, nuisance = within + across + np.eye(width), across + 0.01 * within
    beside = linalg.null_space(shared.T @ metric)
    wanted = linalg.eigvalsh(beside.T @ nuisance @ beside, beside.T @ metric @ beside)[::-1][:6]
    np.testing.assert_allclose(np.diag(rest.T @ nuisance @ rest), wanted, rtol=2e-3)
    both = np.hstack([shared, rest])
    np.testing.assert_allclose(both.T @ metric @ both, np.eye(8), atol=1e-3)


@pytest.mark.parametrize("shrinkage", [0.0, 1.0])
@pytest.mark.parametrize("varying", [1, 3, 400])
def test_fewer_examples_than_features_still_give_a_basis(shrinkage, varying):
    z, labels = np.zeros((12, 400), "f4"), np.arange(12) % 2
    z[:, :varying] = np.random.default_rng(0).normal(size=(12, varying)) + labels[:, None]
    found = aligned.scatter(z, labels, 0 * labels, 2)
    directions = aligned.aligned_basis(found, shrinkage=shrinkage).directions
    assert np.linalg.matrix_rank(directions / np.linalg.norm(directions, axis=0)) == 8
    again = aligned.aligned_basis(found, shrinkage=shrinkage).directions
    np.testing.assert_array_equal(again, directions)


def test_rows_that_are_scaled_as_they_are_read_give_the_same_in_blocks(monkeypatch):
    data, index = synthetic.features(), np.random.default_rng(0).permutation(360)[:300]
    cell, z = (data.labels[index], data.domains[index]), 2 * data.inputs[index] + 1
    expected = aligned.scatter(z, *cell, 3)
    monkeypatch.setattr(rows, "LARGE", 1)
    monkeypatch.setattr(
        cells, "blocks", lambda x, *_: [slice(i, i + 7) for i in range(0, len(x), 7)]
    )
    z = rows.mapped(rows.mapped(rows.Rows(data.inputs, index), lambda x: 2 * x), lambda x: x + 1)
    found = aligned.scatter(z, *cell, 3)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)
