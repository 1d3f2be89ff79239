"""Trying a user's estimator on a short path, so that its mistakes are named before a job starts."""

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import require
from dsgt_mpi.engine.outline import TRIAL_AGENTS, TRIAL_LANES, check_arrays
from dsgt_mpi.estimators.base import Estimator, Evidence, Iterates
from dsgt_mpi.regions.distributions import Distribution

ITERATES, CUT = 150, 37
"""The path's length, and a place to cut it that is no round number."""


@np.errstate(all="ignore")
def check_estimator(estimator: Estimator, dim: int) -> None:
    name = type(estimator).__name__
    path = np.random.default_rng(0).normal(size=(ITERATES, TRIAL_AGENTS, dim, TRIAL_LANES))
    whole = _covariance(estimator, [path])
    require(
        np.allclose(whole, _covariance(estimator, [path[:CUT], path[CUT:]]), rtol=1e-7, equal_nan=True),
        f"{name} gives another result when the same iterates come in other pieces; count them from iterates.first, "
        "seed random numbers with that count, and keep all that changes in the state",
    )
    require(
        np.allclose(whole[1:, 1:], _covariance(estimator, [path[:, 1:, :, 1:].copy()]), rtol=1e-7, equal_nan=True),
        f"in {name}, an agent's covariance depends on other agents or lanes; treat each on its own",
    )


def _covariance(estimator: Estimator, pieces: list[Array]) -> Array:
    x, first = pieces[0][0], 0
    state = estimator.start(x.copy())
    check_arrays(f"{type(estimator).__name__}.start", state, x.shape)
    for piece in pieces:
        given = piece.copy()
        estimator.update(state, Iterates.of(given, first))
        require(np.array_equal(given, piece), f"{type(estimator).__name__}.update must not change iterates.path")
        first += len(piece)
    check_arrays(f"{type(estimator).__name__}.update", state, x.shape)
    average = np.concatenate(pieces).mean(axis=0).mT
    plugin = np.broadcast_to(np.eye(x.shape[1]), (*average.shape, x.shape[1]))
    return estimator.estimate(
        state, Evidence(average, first, plugin, Distribution(), average[0], np.ones(1), np.ones(1))
    ).covariance
