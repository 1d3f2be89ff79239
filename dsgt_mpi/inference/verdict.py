"""Whether a run can support a region, judged from what the run itself can see."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from dsgt_mpi.arrays import Array, Mask
from dsgt_mpi.inference.linalg import apply, diagonal, invert, quadratic
from dsgt_mpi.inference.sums import Pooled

Flags = NDArray[np.int8]

# These limits are calibrated by simulation: see tests/test_coverage.py, with its slow tests.
SETTLED_FREEDOM, LEAST_FREEDOM = 12, 6
SETTLED_BIAS = 0.006
"""Squared standard errors for each coordinate."""
MOST_BIAS = 0.3
"""Squared standard errors over all coordinates, divided by √d as the spread of a χ² statistic is."""
MARGIN, NOISY_MARGIN = 0.3, 0.9
"""How far a region's chance of missing may pass 1 − level, in units of √(level (1 − level))."""
SHORTEST_WINDOW = 0.75
"""As a share of the iterates' memory."""


class Flag(IntEnum):
    NONE = 0
    NO_MINIMUM = 1
    NO_NOISE = 2
    FEW_SAMPLES = 3
    CURVED = 4
    WARMING_UP = 5
    TRANSIENT = 6
    SHORT_BATCHES = 7


_OR_CORRECTED = "run more iterations, or use the corrected method"
REASONS = {
    Flag.NO_MINIMUM: "the samples so far have no single minimum that the start leads to; run more iterations, "
    "try another start, and check the gradient, and that no two parameters do the same job",
    Flag.NO_NOISE: "the gradient has shown no noise in some direction, so S is singular; run more iterations, "
    "and check that every parameter is affected by the samples",
    Flag.FEW_SAMPLES: "there are few samples, or a few dominate the gradient's noise, so S and H are poorly "
    "determined; run more iterations",
    Flag.CURVED: "the loss is far from quadratic over the region, so the transient is not over; run more iterations",
    Flag.WARMING_UP: f"the warm-up has left no iterates to average; {_OR_CORRECTED}",
    Flag.TRANSIENT: "the agents' averages do not yet agree with the pooled gradients; run more iterations, "
    "use a better connected graph, or use the corrected method",
    Flag.SHORT_BATCHES: f"the batches are too short or too few to show the iterates' spread; {_OR_CORRECTED}",
}


class Signs(NamedTuple):
    """What a run knows about itself, for each lane."""

    pooled: Pooled
    flags: Flags
    memory: Array
    """Iterations over which the iterates stay correlated."""
    warm: bool
    """Whether the warm-up is over."""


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
