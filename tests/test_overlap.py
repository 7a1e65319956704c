import threading

import pytest

from causal_jax._internal import overlap


@pytest.fixture(params=[True, False], ids=["lone cpu", "other devices"])
def any_devices(request, monkeypatch):
    monkeypatch.setattr(overlap.devices, "lone_cpu", lambda: request.param)


@pytest.mark.usefixtures("any_devices")
@pytest.mark.parametrize("count", [0, 1, 2, 9])
@pytest.mark.parametrize("each", [overlap.prefetch, overlap.queued])
def test_each_is_map(each, count):
    assert list(each(lambda item: item**2, range(count))) == [item**2 for item in range(count)]


@pytest.mark.usefixtures("any_devices")
def test_work_runs_only_a_little_ahead_and_errors_come_out():
    started = []

    def start(item):
        started.append(item)
        return 1 // (20 - item)

    results = overlap.queued(start, range(100))
    next(results)
    assert max(started) <= 2
    with pytest.raises(ZeroDivisionError):
        list(results)
    assert max(started) <= 22


def test_two_items_run_at_once_on_a_lone_cpu(monkeypatch):
    monkeypatch.setattr(overlap.devices, "lone_cpu", lambda: True)
    both = threading.Barrier(2, timeout=60)
    assert sorted(overlap.queued(lambda _: both.wait(), range(2))) == [0, 1]
