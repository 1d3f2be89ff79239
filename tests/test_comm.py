"""The Python functions on a communicator of the caller's. The first test starts the marked ones on four ranks."""

import numpy as np
import pytest

import dsgt_mpi


def test_on_four_ranks(python):
    job = python("-m", "pytest", "--only-mpi", "-q", "-p", "no:cacheprovider", __file__, ranks=4)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count("2 passed") == 4


@pytest.mark.mpi(min_size=4)
def test_two_halves_run_different_jobs_at_once():
    from mpi4py import MPI

    half = MPI.COMM_WORLD.rank % 2
    options = {"problem": ["logistic", "huber"][half], "agents": 5, "methods": "plugin"}
    job = dsgt_mpi.Run(comm=MPI.COMM_WORLD.Split(half), **options)
    job.advance(700)
    shared, alone = job.advance(1300), dsgt_mpi.run(comm=MPI.COMM_SELF, iterations=2000, **options)
    assert (shared.layout.ranks, alone.layout.ranks) == (2, 1)
    np.testing.assert_allclose(shared.methods["plugin"].estimates, alone.methods["plugin"].estimates, rtol=1e-9)


@pytest.mark.mpi(min_size=4)
def test_every_rank_gets_one_ranks_error_and_can_go_on():
    from mpi4py import MPI

    rows = np.random.default_rng(MPI.COMM_WORLD.rank).standard_normal((200, 1))
    problem = dsgt_mpi.Problem(1, stream=lambda agent: rows[: 60 if agent == 2 else None], gradient=np.subtract)
    with pytest.raises(dsgt_mpi.InputError, match="agent 2, iteration 61"):
        dsgt_mpi.run(problem=problem, iterations=200, comm=MPI.COMM_WORLD)
    result = dsgt_mpi.run(problem=problem, iterations=60, comm=MPI.COMM_WORLD)
    assert result.estimate == pytest.approx(np.mean(MPI.COMM_WORLD.allgather(rows[:60])))
