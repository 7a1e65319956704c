"""The contract of `pns` and `ace`: one answer and one gradient, under every transformation."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("part", ["some", pytest.param("whole", marks=pytest.mark.slow)])
def test_every_cell_of_the_matrix(part):
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=4"
    env = os.environ | {
        "XLA_FLAGS": flags,
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    line = [sys.executable, Path(__file__).with_name("transformations.py"), part]
    done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == []
