"""The main jitted functions lower for accelerators that this machine need not have."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from tiny_backbones import write_tiny_backbone

from causal_jax import Head, ace, pns
from causal_jax.algorithms.registry import METHODS
from causal_jax.algorithms.segment_pns.generative import Reconstruction, TwoViews
from causal_jax.backbones.hub import load_backbone
from causal_jax.models.precision import run_in
from causal_jax.training.cohort import Cohort, Search, take_steps

pytestmark = pytest.mark.parametrize("platform", ["tpu", "cuda"])
KEY, Z, LABELS = jax.random.key(0), jnp.ones((6, 4)), jnp.arange(6) % 3
HEAD = Head(jnp.ones((4, 3)), jnp.zeros(3), jax.nn.relu)


def lowered(platform, function, *arguments):
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda leaves: jax.tree.leaves(function(*structure.unflatten(leaves))))
    exported = jax.export.export(flat, platforms=[platform])(leaves)
    assert exported.platforms == (platform,)
    return exported.mlir_module()


@pytest.mark.parametrize(
    "algorithm",
    [TwoViews(), Reconstruction(), *map(METHODS.get, ("cace-d", "mmd", "rsc"))],
    ids=lambda a: type(a).__name__,
)
def test_a_training_step(platform, algorithm):
    cohort = Cohort(
        [Search([algorithm], synthetic.sources(synthetic.images()), 0)], synthetic.ON_IMAGES
    )
    arguments = (
        cohort.leaves,
        cohort.methods,
        cohort.seeds,
        np.array([0, 9, 3]),
        cohort.load(0, 1),
    )
    assert "stablehlo.convolution" in lowered(
        platform, lambda *a: take_steps(cohort.layout, *a), *jax.device_get(arguments)
    )


@pytest.mark.parametrize("kind", ["resnet", "dinov2"])
def test_only_products_are_in_bfloat16_and_float32_is_full_precision(platform, kind, tmp_path):
    backbone = load_backbone(write_tiny_backbone(tmp_path, kind), size=32)
    images = np.zeros((2, 32, 32, 3), np.uint8)
    rough, full = (
        lowered(platform, lambda b, x, d=dtype: run_in(d, b, x), backbone, images).splitlines()
        for dtype in ("bfloat16", "float32")
    )
    products = ("stablehlo.dot_general", "stablehlo.convolution")
    assert {"bf16" in line for line in rough if any(p in line for p in products)} == {True}
    assert not [line for line in rough if "bf16" in line and re.search("rsqrt|reduce|add", line)]
    assert {"HIGHEST" in line for line in full if any(p in line for p in products)} == {True}


def plain_head(kernel):
    """It asks for no precision itself, as a `Head` does, so only the estimator can."""
    return lambda z: jax.nn.relu(z @ kernel) @ kernel.T @ kernel


def precisions(module):
    return {"HIGHEST" in line for line in module.splitlines() if "stablehlo.dot_general" in line}


@pytest.mark.parametrize("method", ["sampling", "knots", "cubic", "jacobian"])
def test_every_product_of_the_ace_penalty_and_its_gradient_is_precise(platform, method):
    def penalty(kernel, z):
        return ace.penalty(KEY, plain_head(kernel), z, LABELS, center=z.mean(0), method=method)

    assert precisions(lowered(platform, jax.grad(penalty, (0, 1)), HEAD.kernel, Z)) == {True}


def test_every_product_of_pns_for_one_example_is_precise(platform):
    def scores(kernel, z):
        return pns.per_example(KEY, plain_head(kernel), z[0], 0, z, jnp.eye(4, dtype=bool), draws=4)

    assert precisions(lowered(platform, scores, HEAD.kernel, Z)) == {True}
    assert precisions(lowered(platform, lambda k, z: plain_head(k)(z), HEAD.kernel, Z)) == {False}
