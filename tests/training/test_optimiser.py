"""A method may bring its own optimiser."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import synthetic
from flax import nnx

from causal_jax.algorithms import Batch, GradientMethod, Task


class PlainDescent(GradientMethod):
    def optimiser(self, rate):
        return optax.sgd(rate)


def test_a_step_is_the_gradient_times_the_scheduled_rate():
    data, key = synthetic.features("a", each=4), jax.random.key(0)
    method = PlainDescent(learning_rate=0.4, cosine=True)
    state = method.init(key, Task.of(data, synthetic.ON_FEATURES))
    batch = Batch(jnp.array(data.inputs), jnp.array(data.labels), jnp.array(1), jnp.array(3), 1)
    slopes, before = method.gradients(state.model, batch, key)[0], nnx.state(state.model, nnx.Param)
    after = nnx.state(method.step(state, batch, key)[0].model, nnx.Param)
    for old, new, slope in zip(*map(jax.tree.leaves, (before, after, slopes)), strict=True):
        np.testing.assert_allclose(new, old - 0.4 * 0.75 * slope, atol=1e-6)
