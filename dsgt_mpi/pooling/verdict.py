"""Whether the pooled sums can support a region, judged from what the run itself can see.

The limits here were set by simulation, as the mildest at which the hard problems of the tests keep their level.
"""

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.pooling.noise import Noise
from dsgt_mpi.pooling.sums import Pooled
from dsgt_mpi.regions.flags import Flag, Flags

SETTLED_FREEDOM, LEAST_FREEDOM = 12, 6
"""Below these, a few samples dominate S, as the first rare events do. The fit may then be far from the solution."""
LEAST_ROWS, LEAST_ROWS_PER_DIM = 15, 10
"""Beyond one sample for each agent's mean. With fewer, the fourth moments cannot show that a few dominate."""
SETTLED_BIAS = 0.006
"""Squared standard errors for each coordinate. Every later epoch adds about as much, but is diluted by more samples."""
MOST_BIAS = 0.3
"""Squared standard errors over all coordinates, divided by √d as the spread of a χ² statistic is."""


def _bias(nonlinearity: Array, distance: Array | float, rows: Array | float) -> Array:
    """The second-order error of a step of this squared length, in squared standard errors."""
    return (nonlinearity * distance) ** 2 / rows


def straight(nonlinearity: Array, dim: int, rows: Array | float) -> Mask:
    """Whether, with so many independent samples, the gradient is as good as linear over the region."""
    return _bias(nonlinearity, dim, rows) < SETTLED_BIAS * dim


def settled(pooled: Pooled, nonlinearity: Array, rows: int) -> Mask:
    """Whether later samples can be added to these sums to first order, if the samples are independent."""
    determined = pooled.noisy & (pooled.freedom.min(axis=1) >= SETTLED_FREEDOM)
    return determined & straight(nonlinearity, pooled.point.shape[1], rows)


def of_sums(pooled: Pooled, noise: Noise, solved: Mask, nonlinearity: Array, count: int, agents: int) -> Flags:
    dim, rows = pooled.point.shape[1], count * agents
    few = (pooled.freedom.min(axis=1) < LEAST_FREEDOM) | (rows - agents < LEAST_ROWS + LEAST_ROWS_PER_DIM * dim)
    distance = np.maximum(pooled.distance(pooled.anchor) * noise.effective_samples / rows, dim)
    faults = {
        Flag.NO_MINIMUM: ~(solved & pooled.regular),
        Flag.NO_NOISE: ~pooled.noisy,
        Flag.FEW_SAMPLES: few,
        Flag.DRIFT: noise.drifting,
        Flag.LONG_MEMORY: noise.too_long,
        Flag.CURVED: ~(_bias(nonlinearity, distance, noise.effective_samples) < MOST_BIAS * np.sqrt(dim)),
    }
    return np.select(list(faults.values()), list(faults)).astype(np.int8)
