import json
import os
import signal

import pytest
from conftest import ENVIRONMENT, ROOT, TOOLS, finish, spawn, wait_for

import dsgt_mpi

LAPTOP, SLURM = ROOT / "launch/laptop.sh", ROOT / "launch/slurm.sbatch"
UNAIDED = "env", *(f"-u{name}" for name in [*ENVIRONMENT, "OMP_NUM_THREADS"])
"""The scripts must do without the settings that the other tests give Open MPI."""


def tool(folder, name, body):
    """Put a shell script first on the path."""
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    return TOOLS | {"PATH": f"{folder}{os.pathsep}{TOOLS['PATH']}"}


def test_the_laptop_script_runs_one_agent_on_each_rank(tmp_path):
    command = LAPTOP, 3, "coverage", "--iterations", "50,100", "--replications", 10, "--json", "a b.json"
    job = finish(spawn(*UNAIDED, *command, cwd=tmp_path, env=TOOLS))
    assert job.returncode == 0, job.stderr
    layout = dsgt_mpi.load(tmp_path / "a b.json").layout
    assert (layout.agents, layout.ranks) == (3, 3)


def test_more_ranks_than_cores_get_one_thread_each(tmp_path):
    env, ranks = tool(tmp_path, "dsgt", "echo $OMP_NUM_THREADS"), os.cpu_count() + 1
    assert finish(spawn(*UNAIDED, LAPTOP, ranks, "run", env=env)).stdout.split() == ["1"] * ranks


@pytest.mark.parametrize(
    ("arguments", "message"), [("", "usage"), ("run --seed 1", "usage"), ("2 run --seed x", "dsgt: error")]
)
def test_the_laptop_script_refuses_bad_arguments(arguments, message):
    job = finish(spawn(LAPTOP, *arguments.split(), env=TOOLS))
    assert job.returncode == 2
    assert message in job.stderr


def test_the_slurm_script_requeues_on_the_warning_and_resumes(tmp_path):
    """Slurm's part is played here: its variables, its signal to the script, and scontrol."""
    env = tool(tmp_path, "scontrol", 'echo "$@" >> requests') | {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2"}
    manifest = tmp_path / "checkpoint-7/checkpoint.json"

    def saved():
        return json.loads(manifest.read_text())["iterations"] if manifest.exists() else 0

    for slot in (1, 2):
        before, command = saved(), (SLURM, "run", "--iterations", 10**10, "--save-every", 0.1)
        job = spawn(*UNAIDED, *command, cwd=tmp_path, env=env)
        wait_for(lambda: saved() > before or job.poll() is not None)  # noqa: B023
        job.send_signal(signal.SIGUSR1)
        ended = finish(job, 30)
        assert ended.returncode == 75, ended.stderr
        assert (tmp_path / "requests").read_text() == "requeue 7\n" * slot

    job = finish(spawn(*UNAIDED, SLURM, "run", "--iterations", 200, cwd=tmp_path, env=env | {"CHECKPOINT": "other"}))
    assert job.returncode == 0, job.stderr
    assert (tmp_path / "requests").read_text() == "requeue 7\n" * 2


@pytest.mark.parametrize(("job", "task"), [("7", "3"), ("9", "0")])
def test_a_task_of_an_array_requeues_itself_alone(tmp_path, job, task):
    """The array's last task has the array's own number, here 7."""
    tool(tmp_path, "launcher", "exit 75")
    env = tool(tmp_path, "scontrol", 'echo "$@"') | {"MPIEXEC": "launcher", "SLURM_NTASKS": "2"}
    env |= {"SLURM_JOB_ID": job, "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": task}
    assert finish(spawn(SLURM, "run", cwd=tmp_path, env=env)).stdout == f"requeue 7_{task}\n"
