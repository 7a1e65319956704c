"""Start-up on TPUs and on many hosts, with JAX's own calls replaced."""

import types

import pytest

from causal_jax.cli import backends, launchers, runtime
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


SRUN = {
    "SLURM_STEP_NODELIST": "n[1-2]",
    "SLURM_STEP_NUM_NODES": "2",
    "CUDA_VISIBLE_DEVICES": "4,5,6,7",
}


@pytest.mark.parametrize(
    ("more", "gpus"),
    [
        ({"SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}, [0, 1, 2, 3]),
        ({"SLURM_NTASKS": "4", "SLURM_LOCALID": "1"}, [2, 3]),
        ({"SLURM_NTASKS": "8", "SLURM_LOCALID": "3", "CUDA_VISIBLE_DEVICES": "7"}, [0]),
        ({"SLURM_NTASKS": "4", "SLURM_LOCALID": "1", "SLURM_GPUS_PER_TASK": "4"}, [0, 1, 2, 3]),
    ],
)
def test_under_slurm_no_gpu_is_left_idle(more, gpus):
    assert launchers.options_for(SRUN | more) == {"local_device_ids": gpus}


def test_an_mpi_that_jax_does_not_know_is_joined_or_told_how(monkeypatch):
    monkeypatch.setattr(launchers.importlib.util, "find_spec", lambda name: None)
    env = {"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3", "CUDA_VISIBLE_DEVICES": ""}
    with pytest.raises(InputError, match="JAX_COORDINATOR_ADDRESS"):
        launchers.options_for(env)
    assert launchers.options_for(env | {"OMPI_MCA_orte_hnp_uri": "known"}) == {}
    found = launchers.options_for(env | {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:7"})
    assert (found["num_processes"], found["process_id"]) == (3, 2)


@pytest.mark.parametrize(
    ("hosts", "named", "kept"), [(1, None, True), (2, None, False), (2, "shared", True)]
)
def test_gpu_hosts_keep_compiled_programs_only_in_a_folder_that_was_named(hosts, named, kept):
    values = {"jax_compilation_cache_dir": named, "jax_enable_compilation_cache": True}
    config = types.SimpleNamespace(values=values, update=values.__setitem__)
    runtime.keep_compiled_programs(config, hosts, on_cpu=False)
    assert (
        values["jax_enable_compilation_cache"] == bool(values["jax_compilation_cache_dir"]) == kept
    )
