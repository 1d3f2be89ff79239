"""Whether a region about an average of iterates can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.linalg import apply, diagonal, invert, quadratic
from dsgt_mpi.pooling.anchored import Summary as Pooled
from dsgt_mpi.regions.flags import Flag, Flags

MARGIN, NOISY_MARGIN = 0.3, 0.9
"""How far a region's chance of missing may pass 1 − level, in units of √(level (1 − level))."""
SHORTEST_WINDOW = 0.75
"""As a share of the iterates' memory."""


class Signs(NamedTuple):
    """What a run knows about itself, for each lane."""

    pooled: Pooled
    flags: Flags
    memory: Array
    """Iterations over which the iterates stay correlated."""
    warm: bool
    """Whether the warm-up is over."""


def of_path(signs: Signs, average: Array, covariance: Array, cutoff: Array, window: float, level: float) -> Flags:
    """For a region about an average of iterates: the chance that it misses, given the corrected estimate.

    That estimate is efficient, so x* is about normal around it, whatever the path did. A covariance from windows
    of iterates is noisy by design, and its cut-off allows for that, so it is flagged only at a higher chance.
    """
    precision, true, offset = invert(covariance)[0], signs.pooled.covariance, average - signs.pooled.point
    ratio, pull = precision @ true, apply(precision, offset)
    shortfall, lag = diagonal(ratio).sum(axis=-1), np.vecdot(offset, pull)
    scale = ((ratio * ratio.mT).sum(axis=(-2, -1)) + 2 * quadratic(true, pull)) / (shortfall + lag)
    miss = special.chdtrc((shortfall + lag) / scale, cutoff / scale)  # a χ² with the statistic's mean and variance
    poor = ~(miss <= 1 - level + (MARGIN if np.isinf(window) else NOISY_MARGIN) * np.sqrt(level * (1 - level)))
    short = (window < SHORTEST_WINDOW * signs.memory) | (poor & (lag < shortfall) & np.isfinite(window))
    faults = [signs.flags > 0, np.array(not signs.warm), short, poor]
    return np.select(faults, [signs.flags, Flag.WARMING_UP, Flag.SHORT_BATCHES, Flag.TRANSIENT]).astype(np.int8)
