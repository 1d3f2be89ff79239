"""Whether a region about an average of iterates can be trusted."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.linalg import apply, diagonal, invert, quadratic
from dsgt_mpi.estimators.base import Estimate
from dsgt_mpi.pooling.anchored import Summary
from dsgt_mpi.regions.flags import Flag, Flags

# These limits are calibrated by simulation, to keep silent misses and needless flags both under 10%.
MARGIN, NOISY_MARGIN = 0.3, 0.9
"""How far a region's chance of missing may pass 1 − level, in units of √(level (1 − level))."""
SHORTEST_WINDOW = 0.75
"""As a share of the iterates' memory."""


class Signs(NamedTuple):
    """What a run knows about itself, for each lane."""

    pooled: Summary
    memory: Array
    """Iterations over which the iterates stay correlated."""
    warm: bool
    """Whether the warm-up is over."""
    lenient: bool = False
    """Whether to flag only what is plainly off, because the plug-in covariance is noisy too."""


def of_path(signs: Signs, estimate: Estimate, level: float) -> Flags:
    """From the chance that the region misses, given the corrected estimate.

    That estimate is efficient, so x* is about normal around it, whatever the path did. A covariance from windows
    of iterates is noisy by design, and its cut-off allows for that, so it is flagged only at a higher chance.
    """
    pooled, from_windows = signs.pooled, np.isfinite(estimate.window)
    precision, offset = invert(estimate.covariance)[0], estimate.point - pooled.point
    ratio, pull = precision @ pooled.covariance, apply(precision, offset)

    # The statistic is taken to be a multiple of a χ² with the same mean and variance.
    from_noise, from_lag = diagonal(ratio).sum(axis=-1), np.vecdot(offset, pull)
    mean = from_noise + from_lag
    scale = ((ratio * ratio.mT).sum(axis=(-2, -1)) + 2 * quadratic(pooled.covariance, pull)) / mean
    miss = special.chdtrc(mean / scale, estimate.distribution.cutoff(level, offset.shape[-1]) / scale)
    margin = NOISY_MARGIN if from_windows or signs.lenient else MARGIN
    poor = ~(miss <= 1 - level + margin * np.sqrt(level * (1 - level)))

    too_small = poor & (from_lag < from_noise) & from_windows
    short = too_small | (estimate.window < SHORTEST_WINDOW * signs.memory)
    faults = [pooled.flags > 0, np.array(not signs.warm), short, poor]
    return np.select(faults, [pooled.flags, Flag.WARMING_UP, Flag.SHORT_BATCHES, Flag.TRANSIENT]).astype(np.int8)
