"""The compiled loop against the plain recursion, and against itself in other layouts."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import reference_state
from conftest import assert_same_result
from hypothesis import given
from hypothesis import strategies as st

import dsgt_mpi
from dsgt_mpi.problems.base import Share
from dsgt_mpi.problems.catalogue import model_for
from dsgt_mpi.topology.weights import weights_for

PATH_METHODS = "plugin,batch-means,online-batch-means,random-scaling"
OWN = f"{Path(__file__).parents[1]}/examples/own_problem.py:problem"


def test_the_state_matches_the_reference():
    assert max(reference_state.distances().values()) < 1e-10


@pytest.mark.parametrize("ranks", [2, 5])
def test_the_state_matches_the_reference_on_ranks(python, ranks):
    job = python(reference_state.__file__, ranks=ranks)
    assert (job.returncode, job.stdout) == (0, "matches\n"), job.stderr


def plain_recursion(spec, graph, agents, iterations, size, step):
    """Algorithm 1 with (36) and (37) mixed in every round, on the built-in ridge problem's samples."""
    model, a = model_for(spec), weights_for(graph, agents, 0).matrix.toarray()
    w, v = model.feed(Share(0, range(agents), agents, range(1), 1, size, 1)).draw(0, (iterations + 1) * size)
    w, v = w.reshape(-1, size, agents, model.dim), v.reshape(-1, size, agents)

    def gradient(x, k):
        return (2 * w[k] * ((w[k] * x).sum(axis=2) - v[k])[..., None]).mean(axis=0) + 2 * x

    x, path = np.zeros((agents, model.dim)), []
    y = g = gradient(x, 0)
    s = h = np.zeros((agents, model.dim, model.dim))
    for k in range(1, iterations + 1):
        path.append(x)
        x = a @ x - step / k**0.505 * y
        old, g = g, gradient(x, k)
        y, cross = a @ y + g - old, g[:, :, None] * (g - old)[:, None]
        hessian = 2 * np.einsum("sai,saj->aij", w[k], w[k]) / size + 2 * np.eye(model.dim)
        s = (k - 1) / k * np.tensordot(a, s, 1) + agents / k * (cross + cross.mT) / 2
        h = (k - 1) / k * np.tensordot(a, h, 1) + agents / k * hessian
    return np.array(path), np.linalg.inv(h) @ s @ np.linalg.inv(h) / iterations


@given(
    dim=st.sampled_from([1, 2, 5, 9]),
    graph=st.sampled_from(["ring", "star", "complete", "random"]),
    agents=st.integers(1, 9),
    iterations=st.integers(2, 700),
    size=st.sampled_from([1, 3]),
)
def test_every_estimator_matches_its_formula_on_the_stored_path(dim, graph, agents, iterations, size):
    spec, k = f"ridge:high=1,dim={dim}", iterations
    path, plugin = plain_recursion(spec, graph, agents, k, size, 0.01)
    options = {"agents": agents, "graph": graph, "iterations": k, "batch_size": size, "step_a": 0.01}
    result = dsgt_mpi.run(problem=spec, recipe="paper", methods=PATH_METHODS, **options)

    own = path[:, -1] - path[:, -1].mean(axis=0)
    starts = np.unique((5000 * (np.arange(100) / (2 * dim + 12)) ** (2 / 0.495)).astype(int))
    pieces = [piece for piece in np.split(own, starts) if len(piece)]
    partial, walk = np.vstack([piece.cumsum(axis=0) for piece in pieces]), own.cumsum(axis=0)
    expected = {
        "plugin": plugin[-1],
        "online-batch-means": partial.T @ partial / sum(len(piece) * (len(piece) + 1) / 2 for piece in pieces) / k,
        "random-scaling": walk.T @ walk / k**3,
    }
    for method, covariance in expected.items():
        region = result.region(method, agents - 1)
        np.testing.assert_allclose(region.estimate, path[:, -1].mean(axis=0), rtol=1e-10)
        np.testing.assert_allclose(region.covariance, covariance, atol=1e-9 * np.abs(covariance).max())
    average = result.region("plugin", "average")
    np.testing.assert_allclose(average.estimate, path.mean(axis=(0, 1)), rtol=1e-10)
    np.testing.assert_allclose(average.covariance, plugin.mean(axis=0), atol=1e-9 * np.abs(plugin).max())


@pytest.mark.parametrize(
    ("arguments", "layouts"),
    [
        (f"run --agents 5 --problem poisson --iterations 900 --methods corrected,{PATH_METHODS}", [2, 5]),
        ("coverage --agents 7 --problem logistic:dim=9 --iterations 30,300 --replications 70 --batch-size 2", [3]),
        ("coverage --agents 4 --problem ridge:high=2 --recipe paper --iterations 50,400 --replications 600", [3]),
        ("coverage --agents 3 --problem huber:dim=45 --iterations 900 --replications 3 --graph path", [2]),
        (f"coverage --agents 5 --problem {OWN} --iterations 300 --replications 20 --methods corrected,plugin", [3]),
        ("run --agents 2 --iterations 300", [2]),
    ],
)
def test_one_seed_gives_one_result_in_every_layout(dsgt, tmp_path, arguments, layouts):
    def result(**how):
        job = dsgt(*arguments.split(), "--seed", 7, "--json", "out.json", **how)
        assert job.returncode == 0, job.stderr
        return json.loads((tmp_path / "out.json").read_text())

    alone = result()
    for ranks in layouts:
        shared = result(ranks=ranks)
        assert shared["layout"]["ranks"] == ranks
        assert_same_result(alone, shared)


def test_threads_do_not_change_a_bit(monkeypatch):
    several = dsgt_mpi.coverage(problem="logistic", iterations=200, replications=100).to_dict()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert dsgt_mpi.coverage(problem="logistic", iterations=200, replications=100).to_dict() == several


def test_other_horizons_do_not_change_a_result():
    options = {"problem": "huber", "replications": 16, "methods": f"corrected,{PATH_METHODS}"}
    alone, among = (dsgt_mpi.coverage(iterations=k, **options).to_dict() for k in (700, [7, 33, 500, 700]))
    assert_same_result(alone["rows"], among["rows"][-10:])


@pytest.mark.parametrize("problem", ["logistic", OWN])
def test_a_continued_run_is_the_longer_run(problem):
    options = {"problem": problem, "agents": 6, "methods": f"corrected,{PATH_METHODS}"}
    job = dsgt_mpi.Run(**options)
    for more in (3, 14, 483, 1500):
        result = job.advance(more)
    assert_same_result(result.to_dict(), dsgt_mpi.run(iterations=2000, **options).to_dict())


def test_a_run_stops_soon_after_it_reaches_a_precision():
    result = dsgt_mpi.Run(problem="logistic").until(precision=0.01)
    assert 0.008 < np.ptp(result.region().intervals(), axis=1).max() / 2 <= 0.01
    with pytest.raises(dsgt_mpi.NoRegionError, match="not reached in 2,000 iterations"):
        dsgt_mpi.Run(problem="logistic").until(precision=0.001, max_iterations=2000)


def test_the_papers_batches_cannot_be_continued_and_the_run_is_not_lost():
    job = dsgt_mpi.Run(recipe="paper", problem="ridge:high=2", methods="batch-means")
    job.advance(100)
    with pytest.raises(dsgt_mpi.InputError, match="depend on the horizon"):
        job.advance(100)
    assert job.iterations == 100


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_memory_does_not_grow_with_iterations(recipe):
    def peak(iterations):
        tracemalloc.start()
        dsgt_mpi.run(problem="ridge:high=2", recipe=recipe, methods=PATH_METHODS, iterations=iterations)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)
    assert peak(200_000) < 1.2 * peak(10_000)
