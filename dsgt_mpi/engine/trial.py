"""Trying a user's estimator on a short path, so that its mistakes are named before a job starts."""

from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.outline import TRIAL_AGENTS, TRIAL_LANES, check_arrays
from dsgt_mpi.estimators.base import Estimate, Estimator, Evidence, Iterates
from dsgt_mpi.regions.distributions import Distribution

ITERATES, CUT = 1500, 37
"""The path's length, which is enough for several batches, and a place to cut it that is no round number."""
MOST_DIM = 8
"""The trial has no more coordinates than the problem, nor than this, so that it stays quick."""


def pieces(dim: int) -> list[Array]:
    """A random path (iterate, agent, d, lane), cut in two."""
    path = np.random.default_rng(0).normal(size=(ITERATES, TRIAL_AGENTS, min(dim, MOST_DIM), TRIAL_LANES))
    return [path[:CUT], path[CUT:]]


@np.errstate(all="ignore")
def check_estimator(estimator: Estimator, dim: int) -> None:
    name, cut = type(estimator).__name__, pieces(dim)
    path = np.concatenate(cut)
    whole = estimate(estimator, [path]).covariance
    require(
        np.allclose(whole, estimate(estimator, cut).covariance, rtol=1e-7, equal_nan=True),
        f"{name} gives another result when the same iterates come in other pieces; count them from iterates.first, "
        "seed random numbers with that count, and keep all that changes in the state",
    )
    fewer = estimate(estimator, [path[:, 1:, :, 1:].copy()]).covariance
    require(
        np.allclose(whole[1:, 1:], fewer, rtol=1e-7, equal_nan=True),
        f"in {name}, an agent's covariance depends on other agents or lanes; treat each on its own",
    )


def estimate(estimator: Estimator, path: list[Array]) -> Estimate:
    name, x, first = type(estimator).__name__, path[0][0], 0
    state = estimator.start(x.copy())
    check_arrays(f"{name}.start", state, x.shape)
    for piece in path:
        given = piece.copy()
        returned: Any = estimator.update(state, Iterates.of(given, first))  # type: ignore[func-returns-value]
        require(returned is None or returned is state, f"{name}.update must change the state, and not return a new one")
        require(np.array_equal(given, piece), f"{name}.update must not change iterates.path")
        first += len(piece)
    check_arrays(f"{name}.update", state, x.shape)
    average, one = np.concatenate(path).mean(axis=0).mT, np.ones(1)
    plugin = np.broadcast_to(np.eye(x.shape[1]), (*average.shape, x.shape[1]))
    return estimator.estimate(state, Evidence(average, first, plugin, Distribution(), average[0], one, one))
