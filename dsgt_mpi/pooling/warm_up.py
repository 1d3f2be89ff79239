"""The exact fit to the first samples, which starts the automatic recipe near the solution."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core import newton
from dsgt_mpi.core.arrays import Array, Mask, by_lane
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import apply, quadratic, root
from dsgt_mpi.pooling.sums import Pooled, Sums
from dsgt_mpi.problems.base import Feed, Samples, everywhere, in_lanes

MAX_PASSES = 100
TOLERANCE = 0.3
"""In standard errors. Under separation the error never falls below 1."""


class Fit(NamedTuple):
    sums: Sums
    solved: Mask
    bend: Array
    """How far the gradient leaves a straight line, in standard errors, per squared standard error from the fit.

    It is scaled to one sample: with N samples it is √N times smaller.
    """


def fit(consensus: Consensus, feed: Feed, chunks: list[Samples], start: Array, exists: Mask) -> Fit:
    """Newton's method along the graph, from ``start`` (lane, d).

    The corrected estimate takes one more step, so where a minimum is known to exist, a rough fit is enough.
    """
    count, agents = sum(len(samples[0]) for samples in chunks), len(consensus.network.hosted)

    sums = Sums(np.full_like(start.T, np.nan), agents)

    def totals(point: Array) -> newton.Totals:
        moved = (point != sums.anchor.T).any(axis=1)
        if moved.any():
            with feed.guard(consensus.network.world):
                sums.replace(moved, Sums.of(feed, in_lanes(chunks, moved), point[moved].T))
        scatter = sums.scatter + count * sums.centre[:, :, None] * sums.centre[:, None]
        return newton.Totals(*consensus(*map(by_lane, (sums.gradient, sums.hessian, scatter)), needed=moved))

    solution = newton.solve(totals, start, TOLERANCE * np.where(exists, np.sqrt(start.shape[1]), 1), MAX_PASSES)
    point = np.where(solution.converged[:, None], solution.point, start)
    if (point != sums.anchor.T).any():
        totals(point)
    pooled, dim = sums.pool(consensus, count), start.shape[1]
    solved = solution.converged & pooled.curved

    factor, errors = root(pooled.covariance) * solved[:, None, None], []
    for signs in (np.ones(dim), np.resize([-1.0, 1.0], dim)):
        offset = apply(factor, signs)
        with feed.guard(consensus.network.world):
            probe = everywhere((point + offset).T, agents)
            change = sum(feed.gradients(samples, probe, None).sum(axis=0) for samples in chunks) - sums.gradient
        departure = consensus(change)[0].T - apply(pooled.hessian, offset)
        errors.append(quadratic(pooled.precision, departure))
    error = np.clip(np.nan_to_num(np.mean(errors, axis=0), nan=1e12), 0, 1e12)
    return Fit(sums, solved, np.sqrt(error * count * consensus.network.agents) / dim)


def check_hessian(consensus: Consensus, feed: Feed, chunks: list[Samples], pooled: Pooled) -> None:
    """Refuse a user's Hessian if, in the first lane, its mean is clearly not the gradient's derivative.

    One that is right only on average, such as the Fisher information, passes.
    """
    first, dim = np.arange(len(pooled.point)) == 0, pooled.point.shape[1]
    offset = 0.01 * root(pooled.covariance[0]) @ np.linspace(1, 2, dim)
    if (np.abs(offset) <= 1e-11 * np.abs(pooled.anchor[0])).any():  # a perfect fit, where rounding hides the change
        return
    with feed.guard(consensus.network.world):
        found = [
            feed.hessian_errors(samples, pooled.anchor[:1].T, offset[:, None]) for samples in in_lanes(chunks, first)
        ]
    if found[0] is not None:
        errors = np.concatenate([part[..., 0] for part in found if part is not None])
        total, squares = consensus.among(first)(errors.sum(axis=0), (errors**2).sum(axis=0))
        share = np.sqrt(
            quadratic(pooled.precision[0], total) / quadratic(pooled.precision[0], pooled.hessian[0] @ offset - total)
        )
        require(
            not (share > 0.02 and (total**2 > 36 * squares).any()),
            f"hessian is not the derivative of gradient: they differ by about {share:.0%}; "
            "correct it, or leave it out, and differences of gradients will serve",
        )
