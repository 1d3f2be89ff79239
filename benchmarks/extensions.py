"""The examples of a user's problem, algorithm and estimator, each beside its own functions alone, on one thread."""

import runpy
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import dsgt_mpi
from benchmarks.harness import ONE_THREAD, ROOT, Row, best, timed, weights_file
from dsgt_mpi.estimators.base import Iterates

AGENTS, DIM, RUNS, ITERATIONS = 20, 3, 512, 2000
LANES, CHUNK = 64, 64
"""Alone, the functions get as many replications and iterates at once as they get in a study."""
ROWS_IN_A_CALL = 4096


def rows(folder: Path, size: float) -> Iterator[Row]:
    iterations = round(size * ITERATIONS)
    with threadpool_limits(1):
        yield from _problem(iterations)
        yield from _algorithm(folder, iterations)
        yield _estimator(iterations)


def _example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(ROOT / f"examples/own_{name}.py"))


def _study(iterations: int, **options: str) -> float:
    return timed("coverage", env=ONE_THREAD, replications=RUNS, iterations=iterations, **options)["seconds"]


def _problem(iterations: int) -> Iterator[Row]:
    """Alone, the functions see each sample once: to draw it, for its gradient and for its Hessian."""
    own = _example("problem")
    sample, gradient, solution = own["sample"], own["gradient"], own["SOLUTION"]

    def hessian(x: Any, w: Any, wait: Any) -> Any:
        return (wait * np.exp(-(w * x).sum(axis=1)))[:, None, None] * w[:, :, None] * w[:, None, :]

    def alone(derivatives: list[Any]) -> None:
        rng, x = np.random.Generator(np.random.SFC64(0)), np.tile(solution, (ROWS_IN_A_CALL, 1))
        for call in range(AGENTS * RUNS * iterations // len(x)):
            drawn = sample(rng, call % AGENTS, len(x))
            for function in derivatives:
                function(x, *drawn)

    for name, given, calls in [("with", hessian, [gradient, hessian]), ("without", None, [gradient] * (1 + DIM))]:
        problem = dsgt_mpi.Problem(DIM, sample=sample, gradient=gradient, hessian=given, solution=solution)
        dsgt_mpi.coverage(problem=problem, replications=8, iterations=30)
        seconds, study = best(partial(dsgt_mpi.coverage, problem=problem, replications=RUNS, iterations=iterations))
        assert abs(study.row("corrected").coverage - 0.95) < 0.05
        theirs, _ = best(partial(alone, calls))
        yield Row(f"A user's problem, {name} its Hessian", seconds, "its functions alone", theirs, 1.5, limit=True)


class _DenseNeighbours:
    def __init__(self, weights: np.ndarray) -> None:
        self.weights = weights

    def mix(self, values: np.ndarray) -> np.ndarray:
        return (self.weights @ values.reshape(AGENTS, -1)).reshape(values.shape)

    share = mix


def _algorithm(folder: Path, iterations: int) -> Iterator[Row]:
    """Alone, it mixes by a matrix product, and is given one gradient again and again. The study also samples."""
    algorithm, neighbours = _example("algorithm")["Momentum"](), _DenseNeighbours(np.load(weights_file(folder, AGENTS)))
    x, g = np.random.default_rng(0).standard_normal((2, AGENTS, DIM, LANES))

    def alone() -> None:
        for _ in range(RUNS // LANES):
            state = algorithm.start(x, 2 * g, 0.01)
            for _ in range(iterations):
                state = algorithm.step(state, g, 0.01, neighbours)

    seconds = _study(iterations, algorithm="examples/own_algorithm.py:Momentum")
    own, added = best(alone, 2)[0], seconds - _study(iterations, algorithm="central")
    yield Row("A study of a user's algorithm", seconds, "its functions alone", own, 1.5, limit=True)
    yield Row("The same, less a study of `central`", added, "its functions alone", own, limit=True)


def _estimator(iterations: int) -> Row:
    estimator, path = _example("estimator")["Bootstrap"](), np.ones((CHUNK, AGENTS, DIM, LANES))
    total = path.sum(axis=0)

    def alone() -> None:
        for _ in range(RUNS // LANES):
            state = estimator.start(path[0])
            for first in range(0, iterations, CHUNK):
                estimator.update(state, Iterates(path, total, first))
            estimator.covariance(state, path[0], iterations)

    with_it = min(_study(iterations, methods="examples/own_estimator.py:Bootstrap") for _ in range(2))
    added = with_it - min(_study(iterations, methods="plugin") for _ in range(2))
    return Row("What a user's estimator adds to a study", added, "its functions alone", best(alone, 2)[0], 1.5, True)
