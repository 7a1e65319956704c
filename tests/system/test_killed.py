import shutil
import signal

import jax
import pytest
from conftest import slow_but_for
from system import worker

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="compares with a CPU process"
)


@pytest.mark.parametrize("kind", slow_but_for(worker.RESUMABLE, "training", "sweep", "extraction"))
def test_a_killed_run_resumes_to_the_same_result(kind, start, place, tmp_path_factory, monkeypatch):
    fresh = shutil.copytree(place, tmp_path_factory.mktemp("fresh"), dirs_exist_ok=True)
    process = start("killed", place, kind)
    _, errors = process.communicate(timeout=300)
    assert process.returncode == -signal.SIGKILL, errors

    owner, name, work = worker.RESUMABLE[kind]
    save, saves = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *a, **k: saves.append(save(*a, **k)))
    worker.save_often(monkeypatch.setattr)
    resumed, after_kill = work(place), len(saves)
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(fresh / "cache"))
    assert resumed == work(fresh)
    assert len(saves) - after_kill == after_kill + 2
