"""Runs and studies beside their peers and limits. Each row first checks that both sides computed the same thing."""

import json
import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import dsgt_mpi
from benchmarks.harness import ROOT, Row, best, peer, python
from dsgt_mpi.comm.threads import cores
from dsgt_mpi.problems.builtin import BUILT_IN
from dsgt_mpi.topology.weights import weights_for

PAPER = {"recipe": "paper", "problem": "ridge:high=2"}
HORIZONS = "2000,5000,30000"


def timed(function: str, ranks: int | None = None, **options: Any) -> Any:
    return json.loads(python("-m", "benchmarks.timed", function, json.dumps(options), ranks=ranks))


def weights_file(folder: Path, agents: int, graph: str = "random") -> Path:
    np.save(folder / "weights.npy", weights_for(graph, agents, seed=0).matrix.toarray())
    return folder / "weights.npy"


def assert_same_law(study: Any, estimates: Any, covariance: Any, iterations: int) -> None:
    """The peer draws other samples, so both sides are held to the problem's x* and Σ."""
    solution, limit, row = np.array(study["solution"]), np.array(study["true_covariance"]), study["rows"][-1]
    theirs = np.median(np.linalg.norm(estimates - solution, axis=1))
    np.testing.assert_allclose(theirs, row["error"], rtol=4 / np.sqrt(len(estimates)))
    for estimated in (covariance, np.array(study["examples"]["covariance"][-1][0]) * iterations):
        np.testing.assert_allclose(np.diag(estimated), np.diag(limit), rtol=0.1)


def table1(folder: Path) -> Iterator[Row]:
    def ours(ranks: int | None = None, repeats: int = 3) -> tuple[float, Any]:
        setting = "--recipe paper --problem ridge:high=2 --agents 20 --replications 500 --methods batch-means,plugin"
        command = "-m", "dsgt_mpi", "coverage", *setting.split(), "--iterations", HORIZONS, "--json", folder / "out"
        return best(lambda: python(*command, ranks=ranks), repeats)[0], json.loads((folder / "out").read_text())

    weights, (alone, study) = weights_file(folder, 20), ours()
    for name, engine, goal in [("JAX", "jax", 4), ("NumPy", "numpy", 5)]:
        seconds, theirs = best(lambda: peer("table1", engine, weights, 500, HORIZONS))  # noqa: B023
        assert_same_law(study, theirs["estimate"], np.mean(theirs["plugin"], axis=0), 30000)
        yield Row("Table 1, whole process", alone, name, seconds, goal)
    yield Row("Table 1, whole process", alone, "its random numbers, by NumPy", _random_numbers(), limit=True)

    for ranks in (2, 20):
        seconds, shared = ours(ranks, repeats=3 if ranks == 2 else 1)
        np.testing.assert_allclose(shared["examples"]["covariance"], study["examples"]["covariance"], rtol=1e-9)
        if ranks == 2:
            yield Row("Table 1, `mpirun -n 2`", seconds, "one process", alone, 1.3, limit=True)
        else:
            bare = peer("messages", weights, 2 * 3 * 500, 30000, ranks=20)["seconds"]
            yield Row("Table 1, `mpirun -n 20`", seconds, "its x and y messages", bare, 1.2, limit=True)
            start_up = best(lambda: python("-m", "dsgt_mpi", "run", "--iterations", 50, ranks=20))[0]
            yield Row("The same, less 20 start-ups", seconds - start_up, "its x and y messages", bare, limit=True)


def _random_numbers() -> float:
    """On all cores, if they shared the work perfectly."""
    rng, out = np.random.Generator(np.random.SFC64(0)), np.empty((4, 20 * 500))
    seconds, _ = best(lambda: [(rng.random(out=out[:3]), rng.standard_normal(out=out[3])) for _ in range(30000)])
    return seconds / cores()


def single_runs(folder: Path) -> Iterator[Row]:
    count = 1_000_000
    run = timed("run", ranks=2, agents=2, iterations=count, methods="plugin", **PAPER)
    theirs = peer("disropt_tracking", 2000, ranks=2)
    np.testing.assert_array_less(np.abs(np.subtract(run["estimate"], theirs["estimate"])) / run["std_error"], 5)
    bare, work = peer("messages", weights_file(folder, 2), 6, count, ranks=2), "One run, `mpirun -n 2`, an iteration"
    yield Row(work, run["seconds"] / count, "DISROPT", theirs["seconds"] / 2000, 100)
    yield Row(work, run["seconds"] / count, "the bare exchange", bare["seconds"] / count, 2, limit=True)

    run, theirs = timed("run", iterations=count, **PAPER), peer("table1", "jax", weights_file(folder, 20), 1, count)
    np.testing.assert_array_less(np.abs(np.subtract(run["estimate"], theirs["estimate"][0])) / run["std_error"], 6)
    np.testing.assert_allclose(np.diag(run["covariance"]) * count, np.diag(theirs["plugin"][0]), rtol=0.02)
    each = 20 * count
    yield Row("One run of 20 agents, an agent's iteration", run["seconds"] / each, "JAX", theirs["seconds"] / each, 4)


def default_recipe(folder: Path) -> Iterator[Row]:
    for dim, runs in [(20, 128), (100, 16)]:
        model, weights = BUILT_IN["logistic"]("", dim=dim), np.load(weights_file(folder, 20))
        np.savez(folder / "problem.npz", weights=weights, anchor=model.truth(20).solution, **model.kinds._asdict())
        study = timed("coverage", problem=f"logistic:dim={dim}", replications=runs, iterations=5000)
        theirs = peer("corrected", folder / "problem.npz", runs, 5000)
        assert_same_law(study, theirs["estimate"], np.array(theirs["covariance"]), 5000)
        yield Row(f"Default recipe, logistic, d = {dim}, {runs} runs", study["seconds"], "JAX", theirs["seconds"], 3)


def own_problem(folder: Path) -> Iterator[Row]:
    """Alone, the functions see each sample once: to draw it, for its gradient and for its Hessian."""
    own, runs, iterations = runpy.run_path(str(ROOT / "examples/own_problem.py")), 512, 2000
    sample, gradient, solution = own["sample"], own["gradient"], own["SOLUTION"]

    def hessian(x: Any, w: Any, wait: Any) -> Any:
        return (wait * np.exp(-(w * x).sum(axis=1)))[:, None, None] * w[:, :, None] * w[:, None, :]

    def alone(derivatives: list[Any]) -> None:
        rng, x = np.random.Generator(np.random.SFC64(0)), np.tile(solution, (4096, 1))
        for call in range(20 * runs * iterations // len(x)):
            drawn = sample(rng, call % 20, len(x))
            for function in derivatives:
                function(x, *drawn)

    dsgt_mpi.run(iterations=30)
    for name, given, calls in [("with", hessian, [gradient, hessian]), ("without", None, [gradient] * 4)]:
        problem = dsgt_mpi.Problem(3, sample=sample, gradient=gradient, hessian=given, solution=solution)
        seconds, study = best(lambda: dsgt_mpi.coverage(problem=problem, replications=runs, iterations=iterations))  # noqa: B023
        assert abs(study.row().coverage - 0.95) < 0.035
        theirs, _ = best(lambda: alone(calls))  # noqa: B023
        yield Row(f"A user's problem, {name} its Hessian", seconds, "its functions alone", theirs, 1.5, limit=True)


def start_up(folder: Path) -> Iterator[Row]:
    for work, arguments, budget in [("`dsgt --help`", "--help", 0.3), ("`dsgt run`", "run", 1.5)]:
        yield Row(work, best(lambda: python("-m", "dsgt_mpi", arguments), 3)[0], "the budget", budget, 1, limit=True)  # noqa: B023
    with tempfile.TemporaryDirectory() as cold:
        seconds, _ = best(lambda: python("-m", "dsgt_mpi", "run", env={"NUMBA_CACHE_DIR": cold}))
    yield Row("The first run after installing", seconds, "the budget", 20, 1, limit=True)
