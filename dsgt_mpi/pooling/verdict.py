"""Whether the pooled sums can support a region, judged from what the run itself can see."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.pooling.sums import Pooled
from dsgt_mpi.regions.flags import Flag, Flags

# These limits are calibrated by simulation: see tests/test_coverage.py, with its slow tests.
SETTLED_FREEDOM, LEAST_FREEDOM = 12, 6
SETTLED_BIAS = 0.006
"""Squared standard errors for each coordinate."""
MOST_BIAS = 0.3
"""Squared standard errors over all coordinates, divided by √d as the spread of a χ² statistic is."""


def _bias(bend: Array, distance: Array | float, rows: int) -> Array:
    """The second-order error of a step of this squared length, in squared standard errors."""
    return (bend * distance) ** 2 / rows


def settled(pooled: Pooled, bend: Array, rows: int) -> Mask:
    """Whether later samples can be added to these sums to first order."""
    dim = pooled.point.shape[1]
    return (
        pooled.noisy & (pooled.freedom.min(axis=1) >= SETTLED_FREEDOM) & (_bias(bend, dim, rows) < SETTLED_BIAS * dim)
    )


def of_sums(pooled: Pooled, solved: Mask, bend: Array, samples: int, agents: int) -> Flags:
    dim, rows = pooled.point.shape[1], samples * agents
    few = (pooled.freedom.min(axis=1) < LEAST_FREEDOM) | (rows - agents < 15 + 10 * dim)
    straight = _bias(bend, np.maximum(pooled.distance(pooled.anchor), dim), rows) < MOST_BIAS * np.sqrt(dim)
    faults = [~(solved & pooled.curved), ~pooled.noisy, few, ~straight]
    return np.select(faults, [Flag.NO_MINIMUM, Flag.NO_NOISE, Flag.FEW_SAMPLES, Flag.CURVED]).astype(np.int8)
