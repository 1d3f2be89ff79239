"""Runs and studies beside their peers and limits. At full size, each row checks that both sides found the same."""

import json
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import PAPER, Row, best, peer, python, timed, weights_file
from dsgt_mpi.problems.builtin import BUILT_IN

TABLE_1 = "--recipe paper --problem ridge:high=2 --agents 20 --replications 500 --methods batch-means,plugin"


def assert_same_law(study: Any, estimates: Any, covariance: Any) -> None:
    """The peer draws other samples, so its errors are held to ours, and its covariance to the problem's Σ."""
    errors = np.linalg.norm(np.subtract(estimates, study["solution"]), axis=1)
    np.testing.assert_allclose(np.median(errors), study["rows"][-1]["error"], rtol=4 / np.sqrt(len(errors)))
    np.testing.assert_allclose(np.diag(covariance), np.diag(study["true_covariance"]), rtol=0.1)


def _horizons(size: float) -> str:
    return ",".join(str(round(size * horizon)) for horizon in (2000, 5000, 30_000))


@cache
def _table1(folder: Path, size: float, ranks: int | None, repeats: int) -> tuple[float, Any]:
    """The time of the whole process, and its result."""
    command = "-m", "dsgt_mpi", "coverage", *TABLE_1.split(), "--iterations", _horizons(size), "--json", folder / "out"
    seconds, _ = best(partial(python, *command, ranks=ranks), repeats if size == 1 else 1)
    return seconds, json.loads((folder / "out").read_text())


def table1(folder: Path, size: float) -> Iterator[Row]:
    ours, study = _table1(folder, size, None, 3)
    for name, goal in [("JAX", 3.5), ("NumPy", None)]:
        work = partial(peer, "table1", name.lower(), weights_file(folder, 20), 500, _horizons(size))
        seconds, theirs = best(work, 3 if size == 1 else 1)
        if size == 1:
            assert_same_law(study, theirs["estimate"], np.mean(theirs["plugin"], axis=0))
        yield Row("Table 1, whole process", ours, name, seconds, goal)


def table1_on_two_ranks(folder: Path, size: float) -> Iterator[Row]:
    (alone, study), (seconds, shared) = _table1(folder, size, None, 3), _table1(folder, size, 2, 3)
    np.testing.assert_allclose(shared["examples"]["covariance"], study["examples"]["covariance"], rtol=1e-9)
    yield Row("Table 1, `mpirun -n 2`", seconds, "one process", alone, 1.3, limit=True)


def table1_on_twenty_ranks(folder: Path, size: float) -> Iterator[Row]:
    seconds, _ = _table1(folder, size, 20, 1)
    bare = peer("messages", weights_file(folder, 20), 2 * 3 * 500, round(size * 30_000), ranks=20)["seconds"]
    yield Row("Table 1, `mpirun -n 20`", seconds, "its x and y messages", bare, 1.2, limit=True)
    start_up, _ = best(partial(python, "-m", "dsgt_mpi", "run", "--iterations", 50, ranks=20))
    yield Row("The same, less 20 start-ups", seconds - start_up, "its x and y messages", bare, limit=True)


def single_runs(folder: Path, size: float) -> Iterator[Row]:
    count, few = round(size * 1_000_000), round(size * 10_000)
    run = timed("run", ranks=2, agents=2, iterations=count, methods="plugin", **PAPER)
    theirs = peer("disropt_tracking", few, ranks=2)
    if size == 1:
        np.testing.assert_array_less(np.abs(np.subtract(run["estimate"], theirs["estimate"])) / run["std_error"], 5)
    bare, work = peer("messages", weights_file(folder, 2), 6, count, ranks=2), "One run, `mpirun -n 2`, an iteration"
    yield Row(work, run["seconds"] / count, "DISROPT", theirs["seconds"] / few)
    yield Row(work, run["seconds"] / count, "the bare exchange", bare["seconds"] / count, 2, limit=True)

    run, theirs = timed("run", iterations=count, **PAPER), peer("table1", "jax", weights_file(folder, 20), 1, count)
    if size == 1:
        np.testing.assert_array_less(np.abs(np.subtract(run["estimate"], theirs["estimate"][0])) / run["std_error"], 6)
        np.testing.assert_allclose(np.diag(run["covariance"]) * count, np.diag(theirs["plugin"][0]), rtol=0.02)
    each = 20 * count
    yield Row("One run of 20 agents, an agent's iteration", run["seconds"] / each, "JAX", theirs["seconds"] / each)


def default_recipe(folder: Path, size: float) -> Iterator[Row]:
    for dim, usual_runs in [(20, 128), (100, 16)]:
        runs, kinds = max(round(size * usual_runs), 2), BUILT_IN["logistic"]("", dim=dim).kinds
        np.savez(folder / "problem.npz", weights=np.load(weights_file(folder, 20)), **kinds._asdict())
        study = timed(
            "coverage", problem=f"logistic:dim={dim}", replications=runs, iterations=5000, methods="corrected"
        )
        theirs = peer("corrected", folder / "problem.npz", runs, 5000)
        assert_same_law(study, theirs["estimate"], theirs["covariance"])
        yield Row(f"Default recipe, logistic, d = {dim}, {runs} runs", study["seconds"], "JAX", theirs["seconds"], 3)


def start_up(folder: Path, size: float) -> Iterator[Row]:
    for argument, budget in [("--help", 0.3), ("run", 1.5)]:
        seconds, _ = best(partial(python, "-m", "dsgt_mpi", argument), 3)
        yield Row(f"`dsgt {argument}`", seconds, "the budget", budget, 1, limit=True)
    if size == 1:
        with tempfile.TemporaryDirectory() as cold:
            seconds, _ = best(partial(python, "-m", "dsgt_mpi", "run", env={"NUMBA_CACHE_DIR": cold}))
        yield Row("The first run after installing", seconds, "the budget", 20, 1, limit=True)
