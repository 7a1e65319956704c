"""Convolution and pooling, against NumPy loops and against XLA's own forms."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpy_layers
import pytest
from flax import nnx

from causal_jax.backbones.pooling import max_pool
from causal_jax.models.conv import convolve


def draw(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def xla(x, kernel, stride):
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)


def gradients(conv, stride=2):
    return jax.grad(lambda x, kernel: jnp.sin(conv(x, kernel, stride)).sum(), (0, 1))


def assert_close(ours, expected, tolerance=1e-4):
    for found, wanted in zip(ours, expected, strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found, wanted, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("images", "outputs", "size", "stride"),
    [
        pytest.param((2, 6, 5, 4), 5, 3, 1, id="usual"),
        pytest.param((2, 8, 7, 4), 5, 3, 2, id="even and odd sides"),
        pytest.param((2, 9, 8, 2), 4, 3, 2, id="narrow first layer"),
        pytest.param((11, 24, 24, 16), 8, 3, 1, id="chunks that don't divide the batch"),
        pytest.param((2, 16, 17, 32), 33, 3, 1, id="wide"),
        pytest.param((11, 45, 62, 32), 32, 3, 1, id="wide, in chunks"),
        pytest.param((1, 14, 15, 3), 4, 7, 2, id="stem"),
        pytest.param((2, 9, 11, 4), 3, 3, 3, id="stride three"),
        pytest.param((2, 4, 3, 4), 5, 3, 2, id="small map"),
        pytest.param((2, 1, 2, 4), 5, 5, 1, id="map inside the kernel"),
        pytest.param((2, 5, 4, 4), 5, 1, 2, id="pointwise"),
        pytest.param((2, 5, 4, 4), 5, 2, 1, id="even kernel"),
    ],
)
@pytest.mark.usefixtures("full_precision")
def test_values_and_gradients_equal_the_loops_and_xla(images, outputs, size, stride):
    x, kernel = draw(images, (size, size, images[3], outputs))
    y = numpy_layers.convolve(x, kernel, stride)
    (slope,) = draw(y.shape, seed=1)
    expected = y, *numpy_layers.convolve_gradients(x, kernel, stride, slope)

    def run(conv, x, kernel, slope):
        y, pull = jax.vjp(lambda *arrays: conv(*arrays, stride), x, kernel)
        return y, *pull(slope)

    both = jax.jit(lambda *arrays: (run(convolve, *arrays), run(xla, *arrays)))
    for found in both(x, kernel, slope):
        assert_close(found, expected)


def test_an_image_is_untouched_by_its_neighbours_in_the_batch():
    x, kernel = draw((3, 14, 14, 4), (3, 3, 4, 4))
    spoiled = x * np.array([np.nan, 1, np.inf], np.float32)[:, None, None, None]
    np.testing.assert_array_equal(convolve(spoiled, kernel, 1)[1], convolve(x, kernel, 1)[1])


def test_second_derivatives_equal_those_of_xla():
    def second(conv):
        def norm(*arrays):
            return sum(jnp.square(part).sum() for part in gradients(conv)(*arrays))

        return jax.jit(jax.grad(norm, (0, 1)))(*draw((3, 6, 7, 4), (3, 3, 4, 5)))

    assert_close(second(convolve), second(xla))


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)], ids=str)
def test_gradients_under_vmap(axes):
    arrays = draw((2, 3, 6, 7, 4), (2, 3, 3, 4, 5))
    arrays = [array if axis == 0 else array[0] for array, axis in zip(arrays, axes, strict=True)]
    ours, expected = (jax.jit(jax.vmap(gradients(f), axes))(*arrays) for f in (convolve, xla))
    assert_close(ours, expected)


def test_gradient_of_a_vmap():
    def run(conv):
        mapped = jax.vmap(conv, (0, 0, None))
        return jax.jit(gradients(mapped))(*draw((2, 3, 6, 7, 4), (2, 3, 3, 4, 5)))

    assert_close(run(convolve), run(xla))


def test_bfloat16_stays_bfloat16():
    x, kernel = draw((8, 6, 6, 4), (3, 3, 4, 5))
    halves = [jnp.asarray(array, jnp.bfloat16) for array in (x, 0.1 * kernel)]
    ours = jax.jit(gradients(convolve))(*halves)
    assert [part.dtype for part in ours] == [jnp.bfloat16] * 2
    expected = jax.jit(gradients(xla))(x, 0.1 * kernel)
    assert_close([np.asarray(part, np.float32) for part in ours], expected, 0.03)


def check_sharded_gradients(images):
    """Runs in a process of its own, since the number of devices is fixed at start-up."""
    spec = jax.sharding.PartitionSpec
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("n",))
    assert mesh.size == 4
    x, kernel = draw(images, (3, 3, images[3], 32))
    kernel /= images[3]
    expected = jax.jit(gradients(xla, 1))(x, kernel)
    x = jax.device_put(x, jax.NamedSharding(mesh, spec("n")))
    compiled = jax.jit(gradients(convolve, 1)).lower(x, kernel).compile()
    assert "all-gather" not in compiled.as_text()
    assert_close(compiled(x, kernel), expected)

    def by_hand(x, kernel, stride):
        specs = {"in_specs": (spec("n"), spec()), "out_specs": spec("n")}
        return jax.shard_map(lambda *a: convolve(*a, stride), mesh=mesh, **specs)(x, kernel)

    assert_close(jax.jit(gradients(by_hand, 1))(x, kernel), expected)


def test_gradients_with_a_batch_on_four_devices():
    images = (16, 24, 24, 16)
    here = Path(__file__).parent
    code = f"import test_conv; test_conv.check_sharded_gradients({images})"
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "4",
        "PYTHONPATH": os.pathsep.join(map(str, (here, here.parent, here.parents[1]))),
    }
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)


def lowered(function, platform, *arrays):
    return jax.jit(function).trace(*arrays).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_a_cpu_gets_the_tuned_forms(platform):
    x, kernel = draw((8, 256, 256, 1), (3, 3, 1, 8))
    conv = lowered(gradients(convolve), platform, x, kernel)
    pool = lowered(jax.grad(lambda x: max_pool(x).sum()), platform, x)
    plain = platform != "cpu"
    assert (conv.count("stablehlo.convolution") == 3) == plain
    assert ("stablehlo.while" not in conv) == plain
    assert ("select_and_scatter" in pool) == plain


@pytest.mark.parametrize("sides", [(8, 7), (1, 2)], ids=str)
def test_max_pool_equals_the_loops_and_breaks_ties_as_xla_does(sides):
    x = np.round(draw((2, *sides, 3))[0]) - 3  # Many ties, and mostly below a padding of zeros.
    y = numpy_layers.max_pool(x)
    (slope,) = draw(y.shape, seed=1)

    def run(pool):
        return jax.jit(lambda x: (pool(x), jax.vjp(pool, x)[1](slope)[0]))(x)

    expected = run(lambda x: nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))))[1]
    assert_close(run(max_pool), (y, expected))


def test_max_pool_does_not_hide_a_nan():
    x = np.zeros((25, 5, 5, 1), np.float32)
    x.reshape(25, 25)[np.diag_indices(25)] = np.nan
    np.testing.assert_array_equal(jax.jit(max_pool)(x), numpy_layers.max_pool(x))
