import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.tree_util import Partial
from numpy.testing import assert_allclose

from causal_jax import Head, ace, pns
from causal_jax.errors import InputError

Z, KERNEL, BIAS = np.array([[1.0, 2.0]]), np.array([[1.0, -1.0], [2.0, 0.0]]), np.array([0.5, 0.0])


def scaled(factor, hidden):
    return factor * hidden


def test_a_head_is_its_tail_of_an_affine_map():
    assert_allclose(Head(KERNEL, BIAS)(Z), [[5.5, -1]])
    assert_allclose(Head(KERNEL, BIAS, jax.nn.relu)(Z), [[5.5, 0]])


def test_a_plain_tail_crosses_jit_and_new_weights_do_not_retrace():
    traces = []

    @jax.jit
    def call(head):
        traces.append(head)
        return head(Z)

    assert_allclose(call(Head(KERNEL, BIAS, jnp.negative)), [[-5.5, 1]])
    assert_allclose(call(Head(2 * KERNEL, BIAS, jnp.negative)), [[-10.5, 2]])
    assert len(traces) == 1


def test_gradients_reach_the_weights_of_a_tail():
    gradient = jax.jit(jax.grad(lambda head: head(Z).sum()))
    found = gradient(Head(KERNEL, BIAS, Partial(scaled, 3.0)))
    assert_allclose(found.kernel, [[3, 3], [6, 6]])
    assert_allclose(found.tail.args, [4.5])
    found = gradient(Head(KERNEL, BIAS, nnx.Linear(2, 1, rngs=nnx.Rngs(0))))
    assert_allclose(found.tail.kernel[...], [[5.5], [-1]])


@pytest.mark.usefixtures("full_precision")
def test_a_head_is_made_from_a_layer_of_flax_or_pytorch():
    z, layer = np.ones((2, 3), np.float32), nnx.Linear(3, 4, use_bias=False, rngs=nnx.Rngs(0))
    np.testing.assert_allclose(Head.of(layer)(z), layer(z), atol=1e-6)
    with pytest.raises(InputError, match="not a linear layer"):
        Head.of(print)
    torch = pytest.importorskip("torch", reason="PyTorch is not a dependency")
    layer = torch.nn.Linear(3, 4)
    np.testing.assert_allclose(Head.of(layer)(z), layer(torch.tensor(z)).detach(), atol=1e-6)


@pytest.mark.parametrize("as_tail", [False, True])
def test_weights_that_a_function_closes_over_are_never_stale(as_tail):
    z, key = np.random.default_rng(0).normal(size=(40, 2)).astype("f4"), jax.random.key(0)
    kernel = np.array([[-1.0, 1.0], [0.0, 0.0]])

    def classify(z):
        return z @ kernel

    head = Head(np.eye(2), np.zeros(2), classify) if as_tail else classify
    for used in (0, 1):
        scores = pns.estimate(key, head, z, z[:, used] > 0, None, segments=2, draws=4)
        assert scores.sf[0, used] == 0
        effects = abs(ace.vectors(key, head, z, center=np.zeros(2))).mean(axis=(0, 2))
        assert effects.argmax() == used
        kernel = kernel[::-1].copy()
    assert "0.000" in str(scores).splitlines()[3]
    assert [bar.get_height() for bar in scores.plot().axes[0].patches] == scores.pns[0].tolist()
