"""The covariance of the sum of all gradients: S for independent samples, and otherwise the long-run covariance."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Indices, Mask
from dsgt_mpi.core.linalg import invert
from dsgt_mpi.pooling import dependence, drift, long_run
from dsgt_mpi.pooling.spectrum import Series
from dsgt_mpi.pooling.sums import Pooled, Sums

FEWEST_CELLS = 4
"""The mean and the trend take one each, and a covariance needs two more."""
SECOND_LOOK = 10
"""Taking a jump out also takes out some of the noise, so the test that follows is stricter by this factor."""


class Noise(NamedTuple):
    """The first axis is the lane."""

    scatter: Array
    freedom: Array
    """For Hotelling's distribution."""
    effective_samples: Array
    dependent: Mask
    too_long: Mask
    """See `long_run.LongRun`."""
    drifting: Mask


def assess(consensus: Consensus, sums: Sums, pooled: Pooled, count: int, lanes: Mask | None = None) -> Noise:
    """After ``count`` samples for each agent.

    The warm-up gives ``lanes``. The result, ``consensus`` and ``pooled`` then hold only those lanes of the sums,
    and no hidden jump is sought.
    """
    width, dim = pooled.point.shape
    scatter, samples = pooled.scatter.copy(), np.full(width, float(count * consensus.network.agents))
    freedom = dim / (1 / pooled.freedom).sum(axis=1) + dim - 1
    dependent, too_long, drifting = np.zeros((3, width), bool)
    cells, length = sums.cells.complete(count)
    if len(cells) < FEWEST_CELLS:
        return Noise(scatter, freedom, samples, dependent, too_long, drifting)

    own_scatter = sums.scatter
    if lanes is not None:
        cells, own_scatter = cells.compress(lanes, axis=-1), own_scatter.compress(lanes, axis=-1)
    series = Series.of(consensus, cells, count / length, own_scatter, pooled.precision)
    usable = pooled.regular & pooled.noisy
    dependent = usable & dependence.detect(series)
    found = long_run.estimate(series.among(dependent), count) if dependent.any() else None
    change = _change(series, dependent, found)
    drifting = usable & (change.surprise > 1)

    if found:
        scatter[dependent], too_long[dependent] = found.scatter, found.too_long
        freedom[dependent] = 1 / (1 / found.freedom + 1 / freedom[dependent])  # heavy tails count here too
        samples[dependent] *= dim / np.einsum("lij,lji->l", pooled.precision[dependent], found.scatter)

    # A large jump looks like a long memory, and so can hide itself.
    doubtful = dependent & ~drifting
    if lanes is None and doubtful.any():
        drifting[doubtful] = _hides_jump(series.among(doubtful), change.time[doubtful], count)
    return Noise(scatter, freedom, samples, dependent, too_long, drifting)


def _change(series: Series, dependent: Mask, found: long_run.LongRun | None) -> drift.Change:
    """``found`` is for the dependent lanes. In the others S is as good as known, since it holds the same samples."""
    precision, freedom = series.precision.copy(), np.full(len(dependent), 1e9)
    if found:
        precision[dependent], freedom[dependent] = invert(found.without_trend)[0], found.freedom - 1
    return drift.test(series.summed[:, 0], precision, freedom)


def _hides_jump(series: Series, time: Indices, count: int) -> Mask:
    """Whether there is a drift, by the noise that remains once a jump at ``time`` is taken out."""
    rest = series._replace(own=drift.without_jump(series.own, time), summed=drift.without_jump(series.summed, time))
    dependent = dependence.detect(rest)
    found = long_run.estimate(rest.among(dependent), count) if dependent.any() else None
    return _change(series, dependent, found).surprise > SECOND_LOOK
