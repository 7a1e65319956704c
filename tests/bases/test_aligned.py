import numpy as np
import pytest
import synthetic
from scipy import linalg
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from causal_jax.bases import aligned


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
    between, within, across = by_definition(data)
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
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(data.inputs, data.labels)
    np.testing.assert_allclose(kernel.T, theirs.coef_, atol=1e-4)
    assert ((data.inputs @ kernel + bias).argmax(1) == theirs.predict(data.inputs)).all()


def test_a_faint_cue_of_one_source_is_found():
    rng, labels, domains = np.random.default_rng(0), np.arange(4000) % 2, np.arange(4000) // 2000
    z = rng.normal(size=(4000, 6))
    z[:, 0] += 4 * labels
    z[:, 1] += 9 * domains
    z[:, 2] = 0.1 * z[:, 2] + np.where(domains == 1, labels, rng.integers(2, size=4000))
    cues = aligned.own_cues(z, labels, domains)
    assert np.abs(cues[1]).argmax(axis=0).tolist() == [2]
    assert aligned.own_cues(z, labels, 0 * domains) == {}
