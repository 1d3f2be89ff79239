"""The Python functions on a communicator of the caller's. The first test starts the marked ones on four ranks."""

import numpy as np
import pytest

import dsgt_mpi
from dsgt_mpi.comm.world import connect


def test_on_four_ranks(python):
    job = python("-m", "pytest", "--only-mpi", "-q", "-p", "no:cacheprovider", __file__, ranks=4)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count("5 passed") == 4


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


class WithoutPersistence:
    """A graph communicator of a library from before MPI 4."""

    def __init__(self, graph):
        self.Ineighbor_alltoallw = graph.Ineighbor_alltoallw

    def Neighbor_alltoallw_init(self, *_):
        raise NotImplementedError


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize(("width", "persistent"), [(2, True), (2000, True), (2, False)])
def test_data_follows_the_arrows_of_a_directed_path(width, persistent):
    with connect() as world:
        rank = world.rank
        receives = {rank - 1: [1, 0]} if rank > 0 else {}
        sends = {rank + 1: [0, 2]} if rank < 3 else {}
        world.join(list(receives), list(sends))
        own, ghosts = np.zeros((3, width)), np.zeros((2, width))

        def check(exchange, round):
            own[...] = 100 * round + 10 * rank + np.arange(3)[:, None]
            exchange()
            expected = 100 * round + 10 * (rank - 1) + np.array([[2], [0]]) if receives else 0
            assert (ghosts == expected).all()

        check(lambda: world.exchange(own, sends, ghosts, receives), 1)
        if not persistent:
            world.graph = WithoutPersistence(world.graph)
        channel = world.channel(own, sends, ghosts, receives)
        check(channel, 2)
        check(lambda: (channel.start(), channel.wait()), 3)


@pytest.mark.slow
def test_a_message_of_over_two_gigabytes_arrives(python):
    code = """if True:
        import numpy as np
        from dsgt_mpi.comm.world import connect
        with connect() as world:
            values = world.broadcast(np.ones(2**28 + 9) if world.rank == 0 else None)
            assert values.sum() == 2**28 + 9
            for part in world.gather(values if world.rank == 1 else None)[1:]:
                assert part.sum() == 2**28 + 9
    """
    job = python("-c", code, ranks=2)
    assert job.returncode == 0, job.stderr
