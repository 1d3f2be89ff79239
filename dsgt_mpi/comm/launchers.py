"""What the environment says about the launcher of this process. It is known before MPI starts, and if MPI cannot."""

import os
from typing import NamedTuple

VARIABLES = [
    ("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MPICH", "PMI_RANK", "PMI_SIZE"),
    ("MPICH", "PMI_ID", ""),  # mpiexec -pmi-port
    ("MVAPICH", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("Cray PALS", "PALS_RANKID", ""),
    ("Cray ALPS", "ALPS_APP_PE", ""),
    ("PMIx", "PMIX_RANK", ""),
]
"""Each launcher's name, and its variables for the rank and the size."""


class Launch(NamedTuple):
    name: str
    rank: int
    size: int | None
    """None if only the MPI library can tell."""


def launcher() -> Launch | None:
    """None for a process that was started on its own."""
    step_size = _number("SLURM_STEP_NUM_TASKS")
    for name, rank_variable, size_variable in VARIABLES:
        rank = _number(rank_variable)
        if rank is not None and not _set_by_srun(rank_variable):
            return Launch(name, rank, _number(size_variable))
    if _in_slurm_shell():
        return None
    for rank_variable in ("PMI_RANK", "PMIX_RANK"):
        rank = _number(rank_variable)
        if rank is not None:
            return Launch("Slurm", rank, _number("PMI_SIZE") or step_size)
    if step_size is not None:
        return Launch("Slurm", _number("SLURM_PROCID") or 0, step_size)
    if "PMI_FD" in os.environ or "PMI_PORT" in os.environ:
        return Launch("PMI", 0, _number("PMI_SIZE"))
    return None


def leads() -> bool:
    """Whether this process is the one that prints. It is known before MPI starts, and if MPI cannot."""
    launched = launcher()
    return launched is None or launched.rank == 0


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None


def _set_by_srun(variable: str) -> bool:
    """``srun --mpi=…`` sets other launchers' variables too. MPICH's own also sets ``MPI_LOCALRANKID``."""
    from_slurm = "PMI_JOBID" in os.environ or "SLURM_STEP_NUM_TASKS" in os.environ
    return variable in ("PMI_RANK", "PMIX_RANK") and from_slurm and "MPI_LOCALRANKID" not in os.environ


def _in_slurm_shell() -> bool:
    """``srun --pty bash`` gives its first task a terminal. What is typed there is no task of that step."""
    is_task = _number("SLURM_TASK_PID") == os.getpid() or bool(_number("SLURM_PROCID"))
    return "SLURM_PTY_PORT" in os.environ and not is_task
