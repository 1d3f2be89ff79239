"""Whatever goes wrong on real ranks, the job ends, says why once, and leaves nothing running."""

import subprocess
import sys

import pytest
from conftest import MPIEXEC, OPEN_MPI, finish, spawn, start, wait_for

FAULTY = """
import os, pathlib, signal, time, dsgt_mpi
from dsgt_mpi.comm.launchers import launcher

rank, calls = launcher()[1], []
pathlib.Path(f"{{os.getpid()}}.pid").touch()

def gradient(x, sample):
    calls.append(1)
    if rank == {rank} and len(calls) == 200:
        pathlib.Path("struck").touch()
        {fault}
    return x - sample

problem = dsgt_mpi.Problem(1, gradient=gradient, sample=lambda rng, agent, size: rng.normal(size=(size, 1)))
"""
DSGT = sys.executable, "-m", "dsgt_mpi"


def alive(pid):
    return subprocess.getoutput(f"ps -o stat= -p {pid}").strip()[:1] not in ("", "Z")


@pytest.fixture
def strike(tmp_path):
    """An endless run on three ranks, one of which meets a fault. The job then has 20 s to end."""

    def run(rank, fault, *options):
        (tmp_path / "faulty.py").write_text(FAULTY.format(rank=rank, fault=fault))
        command = "run", "--problem", "faulty.py:problem", "--iterations", 10**9, *options
        job = start("-m", "dsgt_mpi", *command, ranks=3, cwd=tmp_path)
        wait_for(lambda: (tmp_path / "struck").exists() or job.poll() is not None)
        ended, pids = finish(job, 20), [path.stem for path in tmp_path.glob("*.pid")]
        assert len(pids) == 3
        wait_for(lambda: not any(map(alive, pids)), 5)
        return ended

    return run


@pytest.mark.parametrize("rank", [0, 2])
def test_an_exception_on_one_rank_ends_the_job(strike, rank):
    job = strike(rank, "raise KeyError('my own bug')")
    assert job.returncode not in (0, 2, 3, 75)
    assert f"rank {rank} failed" in job.stderr
    assert job.stderr.count("KeyError: 'my own bug'") == 1


@pytest.mark.parametrize(("rank", "name"), [(0, "SIGKILL"), (1, "SIGUSR1"), (2, "SIGTERM")])
def test_a_signal_to_a_rank_without_a_checkpoint_ends_the_job(strike, rank, name):
    assert strike(rank, f"os.kill(os.getpid(), signal.{name})").returncode not in (0, 2, 3, 75)


def test_a_rank_that_exits_ends_the_job(strike):
    assert strike(1, "raise SystemExit(0)").returncode != 0


def test_a_bad_value_on_one_rank_is_one_error(strike):
    assert_refused(strike(2, "return x * float('nan')"), "gradient gave NaN")


@pytest.mark.parametrize(
    ("rank", "fault"),
    [(0, "time.sleep(1000)"), pytest.param(2, "os.kill(os.getpid(), signal.SIGSTOP)", marks=pytest.mark.slow)],
)
def test_a_stalled_rank_is_reported(strike, rank, fault):
    job = strike(rank, fault, "--timeout", 3)
    assert job.returncode not in (0, 2, 3, 75)
    assert "waited over 3 s for another rank, which has stalled" in job.stderr


def test_a_rank_that_never_starts_is_not_waited_on_for_ever():
    job = finish(spawn(MPIEXEC, "-n", 1, *DSGT, "run", "--timeout", 0.1, ":", "-n", 1, "sleep", 100), 30)
    assert job.returncode != 0
    assert "wait_for_every_rank_to_start" in job.stderr


def assert_refused(job, cause):
    assert job.returncode == 2
    assert job.stderr.count("dsgt: error") == 1
    assert cause in job.stderr
    assert "Traceback" not in job.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --agents 2", "fewer agents (2) than ranks (3)"),
        ("run --no-such-option", "unrecognized arguments"),
        ("run --timeout 0", "timeout must be a number above 0"),
        ("run --iterations 1000000000 --json nowhere/result.json", "cannot write nowhere/result.json"),
    ],
)
def test_bad_input_is_one_error(dsgt, arguments, cause):
    assert_refused(dsgt(*arguments.split(), ranks=3), cause)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("run --seed 1", "ranks disagree on seed: rank 0 has 0, rank 1 has 1"),
        ("run --iterations 9", "ranks disagree on iterations"),
        ("run --checkpoint saves", "ranks disagree on checkpoint"),
        ("coverage", "ranks disagree on command"),
        ("run --seed x", "invalid int value"),
    ],
)
def test_ranks_that_disagree_are_refused(tmp_path, other, cause):
    job = spawn(MPIEXEC, "-n", 1, *DSGT, "run", ":", "-n", 1, *DSGT, *other.split(), cwd=tmp_path)
    assert_refused(finish(job), cause)


def test_a_launcher_from_another_mpi_is_refused():
    """The variables are what that launcher would set. Without the check, each process would run alone."""
    prefix = "PMI" if OPEN_MPI else "OMPI_COMM_WORLD"
    job = finish(spawn(*DSGT, "run", env={f"{prefix}_RANK": "0", f"{prefix}_SIZE": "2"}))
    assert_refused(job, "use the mpirun that came with it")


def test_help_is_printed_once(dsgt):
    job = dsgt("--help", ranks=2)
    assert (job.returncode, job.stdout.count("usage:")) == (0, 1)
