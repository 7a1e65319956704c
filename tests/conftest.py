"""Strict numerics, a private cache, and the optional real data."""

import gc
import os
import runpy
import sys
from pathlib import Path

import jax
import pytest
from browsing import browser, page  # noqa: F401
from jaxtyping import install_import_hook

# Shape annotations are checked here and nowhere else.
install_import_hook(
    ["causal_jax.pns", "causal_jax.ace", "causal_jax.bases.aligned"], "beartype.beartype"
)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Tests spend their time compiling, not running.
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version_info__ < (0, 11):  # XLA's older emitters compile a quarter faster.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
# Workers inherit this. Each has a core, which another's idle BLAS threads would spin on.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # They share a GPU too.
os.environ["CAUSAL_JAX_KEY"] = "the key of the tests"
gc.set_threshold(50_000)  # Tracing makes objects by the million.

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
REAL = Path(os.environ.get("CAUSAL_JAX_TEST_DATA", Path(__file__).parents[2] / "shared"))


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def the_same_on_every_processor(monkeypatch):
    monkeypatch.setattr("causal_jax.backbones.precision_timing.NARROWEST", float("inf"))


@pytest.fixture
def full_precision():
    """For a test that computes with JAX itself, whose products an accelerator would round."""
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture(scope="session")
def real():
    """Finds a real dataset or reference file, such as `real("data/PACS")`, or skips the test."""

    def find(name):
        if not (REAL / name).exists():
            pytest.skip(f"needs {name} in the folder named by CAUSAL_JAX_TEST_DATA")
        return REAL / name

    return find


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command line, or a script's, in this process. Gives its exit and its output."""
    import synthetic

    from causal_jax.cli import main

    monkeypatch.chdir(tmp_path)
    synthetic.write_features(tmp_path / "data.npz", synthetic.features())
    names = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
    before = {name: getattr(jax.config, name) for name in names}

    def run(line):
        first, *_ = words = line.split()
        is_script = first.endswith(".py")
        monkeypatch.setattr(sys, "argv", words if is_script else ["causal-jax", *words])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(EXPERIMENTS / first), run_name="__main__") if is_script else main()
        return stop.value.code, capsys.readouterr().out

    yield run
    for name, value in before.items():
        jax.config.update(name, value)


def slow_but_for(cases, *quick):
    """Parameters of which only the `quick` ones run in `make test`."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]
