"""Start-up on TPUs and on many hosts, with JAX's own calls replaced."""

import types

import pytest

from causal_jax.cli import backends
from causal_jax.errors import InputError


@pytest.fixture
def machine(monkeypatch):
    """A TPU VM. It is one of `hosts`, and can find the others if it has a `cluster`."""
    state = types.SimpleNamespace(hosts=1, cluster=True, joined=[])

    def initialize(**options):
        if not (state.cluster or "coordinator_address" in options):
            raise ValueError("coordinator_address should be defined.")
        state.joined.append(options)

    fake = types.SimpleNamespace(
        distributed=types.SimpleNamespace(
            initialize=initialize, is_initialized=lambda: state.joined
        ),
        default_backend=lambda: "tpu",
        process_count=lambda: state.hosts,
    )
    util = types.SimpleNamespace(find_spec=lambda name: name)
    monkeypatch.setattr(backends, "jax", fake)
    monkeypatch.setattr(backends, "importlib", types.SimpleNamespace(util=util))
    return state


@pytest.mark.parametrize("backend", ["auto", "tpu"])
def test_a_slice_joins_its_hosts_and_a_lone_vm_needs_no_cluster(machine, backend):
    machine.hosts = 4
    backends.choose(backend, None)
    assert len(machine.joined) == 1

    machine.cluster, machine.joined = False, []
    with pytest.raises(InputError, match="--distributed=ADDRESS"):
        backends.choose(backend, None)
    machine.hosts = 1
    backends.choose(backend, None)
    assert machine.joined == []


@pytest.mark.parametrize(
    ("first", "bound"), [("node1:7", None), ("127.0.0.1:7",) * 2, ("localhost:7",) * 2]
)
def test_only_a_loopback_coordinator_is_bound_to_its_own_address(machine, first, bound):
    backends.choose("auto", f"{first},2,0")
    assert machine.joined[0].get("coordinator_bind_address") == bound
