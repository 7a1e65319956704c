"""What JAX must be told under Slurm or MPI, beyond what it detects by itself."""

import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causal_jax.errors import InputError

_MPI = {"OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE", "PMI_RANK": "PMI_SIZE"}
"""The rank and the size, as Open MPI and as MPICH or Intel MPI give them."""
_ON_THIS_NODE = {
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID": "MPI_LOCALNRANKS",
}


def options_for(env: Mapping[str, str]) -> dict[str, Any]:
    """For `jax.distributed.initialize`, from a process's environment."""
    gpus = _own_gpus(env)
    return _of_mpi(env) | ({"local_device_ids": gpus} if gpus else {})


def _of_mpi(env: Mapping[str, str]) -> dict[str, Any]:
    """JAX knows `srun`, and Open MPI up to version 4."""
    rank = next((name for name in _MPI if name in env), None)
    under_srun = (
        rank == "PMI_RANK" and "SLURM_STEP_NODELIST" in env and "MPI_LOCALRANKID" not in env
    )
    if rank is None or under_srun or "OMPI_MCA_orte_hnp_uri" in env:
        return {}
    if address := env.get("JAX_COORDINATOR_ADDRESS"):
        return {
            "coordinator_address": address,
            "num_processes": int(env[_MPI[rank]]),
            "process_id": int(env[rank]),
            "cluster_detection_method": "deactivate",
        }
    if importlib.util.find_spec("mpi4py"):
        return {"cluster_detection_method": "mpi4py"}
    raise InputError(
        "this MPI doesn't say where its first host is; set JAX_COORDINATOR_ADDRESS=HOST:PORT for "
        "all processes, or pip install mpi4py"
    )


def _own_gpus(env: Mapping[str, str]) -> list[int]:
    """The processes of a node share its GPUs equally. JAX would give each just one."""
    visible = env.get("CUDA_VISIBLE_DEVICES")
    present = Path("/dev").glob("nvidia[0-9]*") if visible is None else visible.split(",")
    gpus = sum(1 for each in present if each)
    if rank := next((name for name in _ON_THIS_NODE if name in env), None):
        at, processes = int(env[rank]), int(env[_ON_THIS_NODE[rank]])
    elif "SLURM_LOCALID" in env:
        nodes = int(env.get("SLURM_STEP_NUM_NODES", 1))
        at, processes = int(env["SLURM_LOCALID"]), -(-int(env.get("SLURM_NTASKS", 1)) // nodes)
    else:
        return []
    if "SLURM_GPUS_PER_TASK" in env or gpus < processes:  # It sees only its own.
        return list(range(gpus))
    return list(range(at * (gpus // processes), (at + 1) * (gpus // processes)))
