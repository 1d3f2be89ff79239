"""Sums of outer products, for arrays of shape (sample, agent, d, lane)."""

import numpy as np

from dsgt_mpi.core import outer_products
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.blocks import BLOCK
from dsgt_mpi.core.linalg import gram
from dsgt_mpi.core.vectors import WIDTH

MANY_LANES_DIM, FEW_LANES_DIM = 64, 12
"""Matrices go side by side up to this dimension: the first if the lanes fill a vector, and else the second."""
BLAS_DIM = 256
"""From here on a matrix outgrows the cache, and BLAS, which also has threads, is faster."""

_UNWEIGHTED = np.empty((0, 0, 0))


def add_products(total: Array, values: Array, weights: Array = _UNWEIGHTED, ridge: float = 0.0) -> None:
    """total (agent, d, d, lane) += Σ weight · value valueᵀ + ridge · I, with weights (sample, agent, lane) ≥ 0."""
    _, agents, dim, lanes = values.shape
    if dim == BLOCK:
        outer_products.in_one_block(total, values, weights)
    elif dim <= (MANY_LANES_DIM if lanes >= WIDTH else FEW_LANES_DIM):
        outer_products.side_by_side(total, values, np.sqrt(weights))
    elif dim <= BLAS_DIM:
        outer_products.one_by_one(total, values, np.sqrt(weights))
    else:
        for a, lane in np.ndindex(agents, lanes):
            roots = np.sqrt(weights[:, a, lane, None]) if weights.size else 1.0
            total[a, :, :, lane] += gram(roots * values[:, a, :, lane])
    if ridge:
        total.reshape(agents, dim * dim, lanes)[:, :: dim + 1] += ridge
