"""Telling one process from a rank of a job, by the variables that launchers set."""

import os
import sys

import pytest
from conftest import MPIEXEC, OPEN_MPI, finish, spawn

import dsgt_mpi
from dsgt_mpi.comm.launchers import launcher

STEP = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4"
SHELL = f"{STEP} SLURM_PTY_PORT=4000 SLURM_TASK_PID=1"


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ("", None),
        ("PMI_RANK= PMI_SIZE=many", None),
        ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=3 PMIX_RANK=1", ("Open MPI", 1, 3)),
        ("PMI_RANK=1 PMI_SIZE=3", ("MPICH", 1, 3)),
        ("PMI_RANK=1", ("MPICH", 1, None)),
        ("PMI_ID=1 PMI_PORT=node:1", ("MPICH", 1, None)),
        ("PALS_RANKID=2", ("Cray PALS", 2, None)),
        ("PMIX_RANK=2", ("PMIx", 2, None)),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", None),  # a batch script
        (STEP, ("Slurm", 0, 4)),
        (f"{STEP} PMIX_RANK=0", ("Slurm", 0, 4)),
        (f"{STEP} PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=7.0", ("Slurm", 0, 4)),
        (SHELL, None),
        (f"{SHELL} PMIX_RANK=0", None),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=4 PMI_FD=9 PMI_JOBID=7.0", None),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=2 PMI_JOBID=7.0 MPI_LOCALRANKID=0", ("MPICH", 0, 2)),  # mpiexec in that shell
        (f"{SHELL} SLURM_TASK_PID=own", ("Slurm", 0, 4)),  # srun in that shell
        (f"{SHELL} SLURM_PROCID=3", ("Slurm", 3, 4)),
    ],
)
def test_the_launcher_is_recognised(monkeypatch, environment, expected):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", variables(environment.replace("=own", f"={os.getpid()}")))
        found = launcher()
    assert found == expected


def test_a_command_in_a_slurm_shell_is_one_process(dsgt):
    job = dsgt("--version", env=variables(SHELL))
    assert (job.returncode, job.stdout) == (0, f"dsgt-mpi {dsgt_mpi.__version__}\n")


@pytest.mark.skipif(OPEN_MPI, reason="an option of MPICH's launcher")
def test_a_launcher_that_gives_no_size_starts_one_job():
    code = "from dsgt_mpi.comm.world import *\nwith connect() as world: print([world.allgather(leads())], end='')"
    job = finish(spawn(MPIEXEC, "-n", 2, "-pmi-port", sys.executable, "-c", code))
    assert job.stdout == "[[True, False]]" * 2, job.stderr


def test_a_rank_that_mpi_takes_for_a_job_of_its_own_is_refused(python):
    code = "from dsgt_mpi.comm import mpi\nmpi.GRACE = 0\nwith mpi.connect(None, 60): print('alone')"
    job = python("-c", code, env={"ALPS_APP_PE": "1"})
    assert not job.stdout
    assert "cannot join into one job" in job.stderr
