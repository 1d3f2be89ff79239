"""The cells' projections on cosines, which say how the gradients' variance is spread over frequencies.

Cosine j makes j half-waves over the run. Every cosine is blind to an agent's mean gradient. For independent samples
each projection has the covariance S, and for dependent ones the low projections have the long-run covariance.
The first cosine is nearly a straight line, so it is left to the test for drift. A band is the cosines that follow it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Mask, by_lane
from dsgt_mpi.core.linalg import diagonal
from dsgt_mpi.core.products import add_products


class Series(NamedTuple):
    """Cells, centred, and scaled to have the covariance S if the samples are independent."""

    consensus: Consensus
    own: Array
    """As (cell, hosted agent, d, lane)."""
    summed: Array
    """Over all agents, as (cell, 1, d, lane)."""
    precision: Array
    """The inverse of S, as (lane, d, d)."""
    agents: Array
    """The `effective_agents` in S."""

    @classmethod
    def of(cls, consensus: Consensus, cells: Array, scale: float, scatter: Array, precision: Array) -> "Series":
        """The run is ``scale`` cells long, and ``scatter`` (agent, d, d, lane) has each agent's part of S."""
        own = cells - cells.mean(axis=0)
        own *= np.sqrt(scale)
        summed = consensus(own.swapaxes(0, 1))[0][:, None]
        return cls(consensus, own, summed, precision, effective_agents(consensus, by_lane(scatter), precision))

    def among(self, lanes: Mask) -> "Series":
        own, summed = self.own.compress(lanes, axis=-1), self.summed.compress(lanes, axis=-1)
        return Series(self.consensus.among(lanes), own, summed, self.precision[lanes], self.agents[lanes])


@lru_cache(maxsize=16)
def _cosines(cells: int) -> Array:
    """Orthonormal rows, from the first cosine."""
    return np.sqrt(2 / cells) * np.cos(np.outer(np.arange(1, cells), np.arange(cells) + 0.5) * np.pi / cells)


def project(cells: Array, cosines: int) -> Array:
    """Cells (cell, …) on the lowest cosines, as (cosine, …)."""
    return np.dot(_cosines(len(cells))[:cosines], cells.reshape(len(cells), -1)).reshape(-1, *cells.shape[1:])


def products(values: Array) -> Array:
    """The sum of the outer products of values (term, agent, d, lane), as (agent, lane, d, d)."""
    _, agents, dim, lanes = values.shape
    total = np.zeros((agents, dim, dim, lanes))
    add_products(total, np.ascontiguousarray(values))
    return by_lane(total)


def effective_agents(consensus: Consensus, own: Array, precision: Array, freedom: float | Array = np.inf) -> Array:
    """How many equal agents would make a pooled covariance as accurate as these do, for each lane.

    ``own`` (agent, lane, d, d) has each agent's covariance, from ``freedom`` terms. ``precision`` inverts their sum.
    """
    shares = precision @ np.ascontiguousarray(own)
    squares = np.einsum("alij,alji->al", shares, shares) - diagonal(shares).sum(axis=-1) ** 2 / freedom
    unbiased = consensus(squares)[0] / ((1 + 2 / freedom) * (1 - 1 / freedom))
    return np.clip(np.nan_to_num(own.shape[-1] / unbiased, nan=1), 1, consensus.network.agents)


def ratios(covariance: Array, whitening: Array) -> Array:
    """Ascending eigenvalues of a covariance (…, d, d), relative to that whose inverse has the root ``whitening``."""
    whitened = np.nan_to_num(whitening.mT @ covariance @ whitening, posinf=0, neginf=0)
    return np.asarray(np.linalg.eigvalsh(whitened), float)
