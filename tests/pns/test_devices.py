"""Tests that need a process of their own: four CPU devices, and a first import."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from pns import oracle

from causal_jax import Head, pns
from causal_jax._internal import devices
from causal_jax.segments import resolve

METHODS = ("exact", "additive")


def estimates():
    problem, key = oracle.problem(), jax.random.key(0)
    return {
        method: pns.estimate(key, *problem, segments=oracle.SCATTERED, draws=8, method=method)
        for method in METHODS
    }


def on_four_devices(folder):
    """Runs in the other process."""
    assert jax.device_count() == 4
    for method, scores in estimates().items():
        scores.save(Path(folder) / method)

    head, z, labels, _ = oracle.problem(sizes=(12, 4))
    masks, keys = resolve(3, 6).masks, jax.random.split(jax.random.key(0), 16)

    @jax.vmap
    def score(key, row, label):
        both = head, Head(head.kernel, head.bias, abs).__call__
        return [pns.per_example(key, each, row, label, z, masks, draws=8) for each in both]

    split = PartitionSpec(devices.AXIS)
    sharded = jax.shard_map(score, mesh=devices.mesh(), in_specs=split, out_specs=split)
    stacks = keys.reshape(4, 4), z.reshape(4, 4, 6), labels.reshape(4, 4)
    np.savez(
        Path(folder) / "pure.npz",
        vmap=jax.jit(score)(keys, z, labels),
        pmap=np.reshape(jax.pmap(score)(*stacks), (2, 4, 16, 3)),
        shard_map=jax.jit(sharded)(keys, z, labels),
    )


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def four_devices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four_devices")
    code = """
import sys, jax
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_disable_most_optimizations", True)
sys.path[:0] = sys.argv[2:]
from pns.test_devices import on_four_devices
on_four_devices(sys.argv[1])
"""
    python(code, folder, *Path(__file__).parents[1:3])
    return folder


def test_one_device_and_four_give_the_same_scores(four_devices):
    for method, here in estimates().items():
        there = pns.Scores.load(four_devices / method)
        assert_array_equal(oracle.stacked(there), oracle.stacked(here))
        assert_allclose(there.errors, here.errors, atol=1e-6)


def test_the_pure_layer_gives_the_same_under_vmap_pmap_and_shard_map(four_devices):
    with np.load(four_devices / "pure.npz") as rates:
        assert rates["vmap"].std(axis=2).min() > 0
        assert_array_equal(rates["pmap"], rates["vmap"])
        assert_array_equal(rates["shard_map"], rates["vmap"])


def test_the_import_is_light_and_starts_no_backend():
    python("""
import sys, jax
import causal_jax.pns
heavy = {"flax", "orbax", "matplotlib", "sklearn", "PIL", "causal_jax.data", "causal_jax.models"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)  # raises if a backend has started
""")
