"""Whether the solution moves during the run. The gradients at a fixed point then change their mean."""

from typing import NamedTuple

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array, Indices

TREND_LEVEL, JUMP_LEVEL = 0.0015, 0.0004
"""The chances of a false alarm for a straight line, and for a jump at half-time. With the other times, and since
the tests overlap, 0.4% of steady runs are flagged."""
END_PENALTY, LEAST_WEIGHT = 4, 0.02
"""A jump at the share t of the run gets (4 t (1 − t)) to this power of the level, but no less than this share.
Near the ends it rests on few samples, which are less normal, and there are many nearly independent times to try."""


class Change(NamedTuple):
    """The first axis is the lane."""

    surprise: Array
    """The level of the stronger test, over its p-value. Above 1, the solution is taken to drift."""
    time: Indices
    """The number of cells before the likeliest jump."""


def test(summed: Array, precision: Array, freedom: Array) -> Change:
    """Hotelling's tests of the centred cells ``summed`` (cell, d, lane), against a line and against a jump.

    ``precision`` (lane, d, d) inverts the long-run covariance of a cell, which has ``freedom`` degrees of freedom.
    """
    cells, dim, lanes = summed.shape
    line, times = np.arange(cells) - (cells - 1) / 2, np.arange(1, cells)[:, None]
    balance = 4 * times * (cells - times) / cells**2
    contrasts = np.cumsum(summed, axis=0)
    contrasts[:-1] /= np.sqrt(cells * balance / 4)[..., None]
    contrasts[-1] = np.tensordot(line / np.linalg.norm(line), summed, 1)
    contrasts = np.ascontiguousarray(contrasts.transpose(2, 1, 0))
    statistics = (precision @ contrasts * contrasts).sum(axis=1).T
    jumps, trend = statistics[:-1], statistics[-1]

    weights = np.maximum(balance**END_PENALTY, LEAST_WEIGHT)
    best = (jumps + 2 * np.log(weights)).argmax(axis=0)  # a p-value is about exp(−statistic / 2)
    rest = np.maximum(freedom - dim + 1, 1)
    ratios = np.array([trend, jumps[best, np.arange(lanes)]]) * rest / (dim * (rest + dim - 1))
    trend_p, jump_p = special.fdtrc(dim, rest, ratios)
    surprise = np.maximum(TREND_LEVEL / trend_p, JUMP_LEVEL * weights[best, 0] / jump_p)
    return Change(surprise, best + 1)


def without_jump(cells: Array, time: Indices) -> Array:
    """Centred cells (cell, agent, d, lane), centred apart before and after each lane's ``time``."""
    before = (np.arange(len(cells))[:, None] < time)[:, None, None]
    early = (cells * before).sum(axis=0)
    return cells - np.where(before, early / time, -early / (len(cells) - time))
