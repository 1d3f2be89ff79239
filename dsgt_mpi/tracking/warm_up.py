"""The exact fit to the first samples, which starts the automatic recipe near the solution."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.arrays import Array, Mask, by_lane
from dsgt_mpi.inference import newton
from dsgt_mpi.inference.linalg import apply, quadratic, root
from dsgt_mpi.inference.sums import Sums
from dsgt_mpi.network.network import Network, Traffic
from dsgt_mpi.problems.base import Feed, Samples, in_lanes

MAX_PASSES = 100
TOLERANCE = 0.3
"""In standard errors. The corrected estimate takes one more step."""


class Fit(NamedTuple):
    sums: Sums
    solved: Mask
    bend: Array
    """How far the gradient leaves a straight line, in standard errors, per squared standard error from the fit.

    It is scaled to one sample: with N samples it is √N times smaller.
    """


def fit(network: Network, traffic: Traffic, feed: Feed, samples: Samples, start: Array) -> Fit:
    """Newton's method along the graph, from ``start`` (lane, d)."""
    count, agents = samples[0].shape[:2]

    sums = Sums(np.full_like(start.T, np.nan), agents)

    def totals(point: Array) -> newton.Totals:
        moved = (point != sums.anchor.T).any(axis=1)
        if moved.any():
            fresh = Sums(point[moved].T, agents)
            with feed.guard(network.world):
                fresh.add(feed, in_lanes(samples, moved), None, centring=True)
            sums.replace(moved, fresh)
        scatter = sums.scatter + count * sums.centre[:, :, None] * sums.centre[:, None]
        return newton.Totals(*network.consensus(*map(by_lane, (sums.gradient, sums.hessian, scatter)), traffic=traffic))

    solution = newton.solve(totals, start, TOLERANCE, MAX_PASSES)
    point = np.where(solution.converged[:, None], solution.point, start)
    if (point != sums.anchor.T).any():
        totals(point)
    pooled, dim = sums.pool(network, traffic, count), start.shape[1]
    solved = solution.converged & pooled.curved

    factor, errors = root(pooled.covariance) * solved[:, None, None], []
    for signs in (np.ones(dim), np.resize([-1.0, 1.0], dim)):
        offset = apply(factor, signs)
        with feed.guard(network.world):
            probe = np.broadcast_to((point + offset).T, (1, *sums.gradient.shape)).copy()
            change = feed.gradients(samples, probe, None).sum(axis=0) - sums.gradient
        departure = network.consensus(change, traffic=traffic)[0].T - apply(pooled.hessian, offset)
        errors.append(quadratic(pooled.precision, departure))
    error = np.clip(np.nan_to_num(np.mean(errors, axis=0), nan=1e12), 0, 1e12)
    return Fit(sums, solved, np.sqrt(error * count * network.agents) / dim)
