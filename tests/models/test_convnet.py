"""Group norm and the MNIST ConvNet, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpy_layers
import pytest
from flax import nnx

from causal_jax.errors import InputError
from causal_jax.models.convnet import ConvNet, GroupNorm
from causal_jax.models.weights import build_with, named_weights

call = jax.jit(lambda module, x: module(x))


def randomised(build):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda w: rng.standard_normal(w.shape, np.float32), jax.eval_shape(build))


def images(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def group_norm(groups=3):
    return randomised(lambda: GroupNorm(6, groups, rngs=nnx.Rngs(0)))


def small_net(rngs=None):
    return ConvNet(2, (8, 16), (1, 2), rngs=rngs or nnx.Rngs(0))


@pytest.mark.parametrize("groups", [1, 3, 6])
def test_group_norm_equals_numpy(groups):
    norm, x = group_norm(groups), 5 + images(2, 4, 5, 6)
    expected = numpy_layers.group_norm(x, groups, **named_weights(norm))
    np.testing.assert_allclose(call(norm, x), expected, atol=1e-4)


def test_group_norm_gradient_equals_finite_differences():
    norm = group_norm()
    x, direction, slope = images(3, 2, 4, 5, 6).astype(np.float64)
    gradient = jax.jit(jax.grad(lambda x: (norm(x) * slope).sum()))(x)
    ahead, behind = (
        numpy_layers.group_norm(x + step * direction, 3, **named_weights(norm))
        for step in (1e-5, -1e-5)
    )
    expected = ((ahead - behind) * slope).sum() / 2e-5
    assert np.vdot(gradient, direction) == pytest.approx(expected, rel=1e-3)


def test_group_norm_of_flat_images_is_finite():
    x = np.ones((64, 4, 5, 6), np.float32) * 100 * images(64, 1, 1, 1)
    assert np.isfinite(call(group_norm(), x)).all()


def test_group_norm_takes_the_statistics_of_bfloat16_in_float32():
    norm, x = group_norm(), jnp.asarray(20 + images(2, 4, 5, 6), jnp.bfloat16)
    found = call(norm, x)
    assert found.dtype == jnp.bfloat16
    expected = numpy_layers.group_norm(np.asarray(x), 3, **named_weights(norm))
    np.testing.assert_allclose(np.asarray(found, np.float32), expected, atol=0.03)


@pytest.mark.usefixtures("full_precision")
def test_convnet_equals_numpy():
    net, x = randomised(small_net), images(2, 7, 6, 2)
    features, found = jax.jit(ConvNet.features_and_map)(net, x)
    for layer, stride in zip(net.layers, (1, 2), strict=True):
        weights = named_weights(layer)
        x = np.maximum(
            numpy_layers.convolve(x, weights["conv.kernel"], stride) + weights["bias"], 0
        )
        x = numpy_layers.group_norm(x, 8, weights["norm.scale"], weights["norm.bias"])
    np.testing.assert_allclose(found, x, atol=1e-4)
    np.testing.assert_allclose(features, x.mean(axis=(1, 2)), atol=1e-4)


def test_the_default_has_the_weight_count_of_domainbed():
    net = jax.eval_shape(lambda: ConvNet(1, rngs=nnx.Rngs(0)))
    convolutions = 9 * (1 * 64 + 64 * 128 + 2 * 128 * 128)
    assert sum(leaf.size for leaf in jax.tree.leaves(net)) == convolutions + 3 * (64 + 3 * 128)


def test_weights_come_back_by_name():
    weights = named_weights(randomised(small_net))
    assert "layers.1.conv.kernel" in weights
    np.testing.assert_equal(named_weights(build_with(small_net, weights)), weights)


@pytest.mark.parametrize(
    ("widths", "strides", "message"),
    [((8, 8), (1,), "2 widths and 1 strides"), ((), (), "at least one"), ((12,), (1,), "12 chan")],
)
def test_an_impossible_layout_is_refused(widths, strides, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(lambda: ConvNet(1, widths, strides, rngs=nnx.Rngs(0)))
