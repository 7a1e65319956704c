"""One device, four devices and two hosts. The hosts meet at a given loopback address."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import slow_but_for
from system import worker

from causal_jax.backbones import extraction
from causal_jax.training import checkpoints, loop


def output(process):
    shown, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    return json.loads(shown.splitlines()[-1])


def two_hosts(start, job, folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [start(job, folder, f"{address},2,{index}") for index in (0, 1)]


def stop_after_one_checkpoint(folder, monkeypatch):
    save = checkpoints.save
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_SECONDS", 0)
        patch.setattr(checkpoints, "save", lambda *arguments: save(*arguments) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            worker.training(folder / "checkpoints")


@pytest.mark.parametrize("hosts", slow_but_for([1, 2], 1), ids=["four devices", "two hosts"])
def test_many_devices_agree_with_one_and_open_its_checkpoint(
    hosts, start, place, private_cache, monkeypatch
):
    many = place / "many"
    stop_after_one_checkpoint(many, monkeypatch)
    found = two_hosts(start, "report", many) if hosts == 2 else [start("report", many, devices=4)]
    with ThreadPoolExecutor() as pool:  # A host with a full pipe would hold up the other.
        found = list(pool.map(output, found))
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(place / "other cache"))
    expected = worker.everything(place, place / "one")
    monkeypatch.setenv("CAUSAL_JAX_CACHE", str(private_cache))
    monkeypatch.delattr(extraction, "map_batches")
    np.testing.assert_allclose(worker.extract(place), expected["features"], rtol=2e-3, atol=1e-4)

    for host in found:
        assert host["devices"] == 4 // hosts
        assert host["scores"] == expected["scores"]
        for name, values in expected.items():
            np.testing.assert_allclose(host[name], values, rtol=2e-3, atol=1e-4, err_msg=name)
        assert len(host["read"]) <= 32 // hosts  # Four batches of eight, the last one padded.
    assert [path.name for path in sorted(many.glob("checkpoints/*/*"))] == ["10", "30"]
    assert len((many / "sweep" / "results.jsonl").read_text().splitlines()) == 3


@pytest.mark.slow
def test_two_hosts_can_repeat_their_work_with_one_cache_folder(start, tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # The tests' quicker compiler hides the fault.
    with ThreadPoolExecutor() as pool:
        first = list(pool.map(output, two_hosts(start, "generative", tmp_path)))
        again = list(pool.map(output, two_hosts(start, "generative", tmp_path)))
    np.testing.assert_allclose(again, first, rtol=1e-4)


def test_a_host_that_dies_ends_the_other_with_a_message(start, tmp_path):
    survivor, _ = two_hosts(start, "abandoned", tmp_path)
    _, errors = survivor.communicate(timeout=200)
    assert survivor.returncode == 1
    assert "another host has stopped" in errors


def test_the_library_changes_no_global_setting(start, tmp_path):
    assert output(start("untouched", tmp_path)) == []
