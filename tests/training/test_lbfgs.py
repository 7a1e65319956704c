import numpy as np

from causal_jax.training import lbfgs


def bowls(stiffness):
    """Quadratics that are least at 1, 2, 3 and so on, and how often each was asked for."""
    asked = np.zeros(len(stiffness), int)

    def losses(points, which):
        asked[which] += 1
        gap = points - (which[:, None] + 1)
        return (stiffness[which] * gap**2).sum(axis=1) / 2, stiffness[which] * gap

    return losses, asked


def test_an_easy_problem_is_left_out_while_a_hard_one_goes_on():
    losses, asked = bowls(np.array([np.ones(20), np.geomspace(1, 300, 20)]))
    found = lbfgs.minima(losses, np.zeros((2, 20)))
    np.testing.assert_allclose(found, [[1] * 20, [2] * 20], atol=0.01)
    assert asked[0] < 5 < 20 < asked[1]


def test_a_step_too_long_for_one_problem_is_shortened_for_it_alone():
    losses, asked = bowls(np.ones((2, 1)))
    found = lbfgs.minima(losses, np.array([[0.99], [1.0]]))
    np.testing.assert_allclose(found, [[1], [2]], atol=1e-6)
    assert asked[1] == 2 < asked[0]
