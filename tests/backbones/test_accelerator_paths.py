"""The branches that only an accelerator takes: run on the CPU, or traced and lowered for it."""

import dataclasses
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from jax._src.cudnn import fused_attention_stablehlo as cudnn
from tiny_backbones import write_tiny_backbone

from causal_jax.algorithms.registry import METHODS
from causal_jax.backbones import attention
from causal_jax.models.conv import _by_xla, convolve
from causal_jax.training import presets
from causal_jax.training.cohort import Cohort, Search, take_steps

DEVICES = {
    "H100": ("cuda", "NVIDIA H100 80GB HBM3", "9.0", "bfloat16"),
    "H100 in float32": ("cuda", "NVIDIA H100 80GB HBM3", "9.0", "float32"),
    "T4": ("cuda", "Tesla T4", "7.5", "bfloat16"),
    "TPU": ("tpu", "TPU v5 lite", "0", "bfloat16"),
}


def as_on(platform, monkeypatch):
    def choose(*arguments, default, **branches):
        return branches.get(platform, default)(*arguments)

    monkeypatch.setattr(jax.lax, "platform_dependent", choose)


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_convolution_in_bfloat16_is_rounded_no_more_than_once(monkeypatch, platform, size):
    rng = np.random.default_rng(0)
    shapes = (2, 6, 6, 8), (size, size, 8, 4)
    narrow = [jnp.asarray(rng.normal(size=shape), jnp.bfloat16) for shape in shapes]
    wide = [each.astype(jnp.float32) for each in narrow]
    as_on(platform, monkeypatch)
    ours, back = jax.vjp(lambda x, k: convolve.__wrapped__(x, k, 1), *narrow)
    exact, exact_back = jax.vjp(lambda x, k: _by_xla(x, k, 1), *wide)
    np.testing.assert_allclose(ours, exact, atol=1e-4, rtol=0 if platform == "cpu" else 2**-8)
    for found, expected in zip(back(exact), exact_back(exact), strict=True):
        assert np.abs(found.astype(jnp.float32) - expected).max() < 0.02 * np.abs(expected).max()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["resnet", "vit", "dinov2", "siglip"])
def test_every_backbones_training_step_lowers(monkeypatch, tmp_path, kind, device):
    """The ViTs have 17 tokens: an odd number, as the real ones' 197 and 257 are."""
    platform, name, capability, precision = DEVICES[device]
    for attribute, value in {"device_kind": name, "compute_capability": capability}.items():
        monkeypatch.setattr(type(jax.devices()[0]), attribute, value, raising=False)
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91500)
    data, folder = synthetic.images(side=32, channels=3), write_tiny_backbone(tmp_path, kind)
    setup = presets.choose(data, backbone=str(folder), fine_tune=True, size=32, precision=precision)
    search = Search([METHODS["erm"]], synthetic.sources(data), 0)
    cohort = Cohort([search], dataclasses.replace(setup, batch_size=2))
    given = cohort.leaves, cohort.methods, cohort.seeds, np.array([0, 9, 3]), cohort.load(0, 1)
    step = jax.jit(lambda *given: take_steps(cohort.layout, *given))
    text = step.trace(*jax.device_get(given)).lower(lowering_platforms=(platform,)).as_text()
    is_fused = "fmha" in text or "CustomSPMDPartitioning" in text
    assert is_fused == (device == "H100" and kind != "resnet")
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    # The head's three products, which have a side of three classes, stay in float32.
    wide = [line for line in products if "bf16" not in line and "x3xf32" not in line]
    assert len(products) > 10 and bool(wide) == (precision == "float32")


@pytest.mark.parametrize(("asking", "tokens"), [(5, 5), (4, 4), (3, 6)])
def test_the_token_that_cudnn_needs_changes_no_value_and_no_gradient(monkeypatch, asking, tokens):
    rng, plain = np.random.default_rng(0), jax.nn.dot_product_attention

    def stand_in(query, key, value, implementation, mask=None):
        assert query.shape[1] % 2 == key.shape[1] % 2 == 0
        return plain(query, key, value, mask=mask)

    parts = [rng.normal(size=(2, n, 2, 8)).astype("f4") for n in (asking, tokens, tokens)]
    monkeypatch.setattr(jax.nn, "dot_product_attention", stand_in)
    ours, theirs = (
        jax.value_and_grad(lambda parts, f=f: jnp.sin(f(*parts)).sum())(parts)
        for f in (attention._fused, plain)
    )
    chex.assert_trees_all_close(ours, theirs, atol=1e-3)
