"""The largest curvature at any agent, in any direction, relative to the agents' mean. It limits the step."""

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, by_lane, lanes_last
from dsgt_mpi.core.linalg import diagonal, quadratic
from dsgt_mpi.pooling.sums import Pooled

POWER_ITERATIONS = 8
"""The result is then a little too small at worst, which the step's margin of stability allows for."""


def steepest(consensus: Consensus, hessians: Array, pooled: Pooled) -> Array:
    """By power iteration on H⁻¹ times each of the agents' own ``hessians`` (agent, d, d, lane)."""
    bread = np.ascontiguousarray(lanes_last(pooled.bread)[None]) * consensus.network.agents
    units = np.where(pooled.equations[:, None], diagonal(pooled.covariance), diagonal(pooled.bread))
    following = np.tile(np.sqrt(np.abs(units)).T, (len(hessians), 1, 1))
    for _ in range(POWER_ITERATIONS):
        direction = following
        pushed = _apply_each(hessians, direction)
        following = _apply_each(bread, pushed)
    ratio = (following * pushed).sum(axis=1) / (direction * pushed).sum(axis=1)
    if pooled.equations.any():  # H then gives no inner product, so lengths are measured by S⁻¹
        before = quadratic(pooled.precision, by_lane(pushed))
        after = quadratic(pooled.precision, by_lane(_apply_each(hessians, following)))
        ratio = np.where(pooled.equations, np.sqrt(after / before), ratio)
    return np.maximum(consensus(np.abs(np.nan_to_num(ratio)), merge=np.maximum)[0], 1)


def _apply_each(matrices: Array, vectors: Array) -> Array:
    """Matrices (agent or 1, d, d, lane) times vectors (agent, d, lane)."""
    if vectors.shape[2] == 1:
        return matrices[..., 0] @ vectors
    return np.einsum("aijl,ajl->ail", matrices, vectors)
