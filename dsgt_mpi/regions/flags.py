"""The reasons why a run may not support a region. Checkpoints store the numbers, and results the names."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.int8]


class Flag(IntEnum):
    NONE = 0
    NO_MINIMUM = 1
    NO_NOISE = 2
    FEW_SAMPLES = 3
    CURVED = 4
    WARMING_UP = 5
    TRANSIENT = 6
    SHORT_BATCHES = 7
    DRIFT = 8
    LONG_MEMORY = 9


_OR_CORRECTED = "run more iterations, or use the corrected method"
REASONS = {
    Flag.NO_MINIMUM: "the samples so far have no single minimum that the start leads to; run more iterations, "
    "try another start, and check the gradient and its sign, and that no two parameters do the same job; "
    "for equations that are not a loss's gradient, give their jacobian",
    Flag.NO_NOISE: "the gradient has shown no noise in some direction, so S is singular; run more iterations, "
    "and check that every parameter is affected by the samples",
    Flag.FEW_SAMPLES: "there are few samples, or a few dominate the gradient's noise, so S and H are poorly "
    "determined; run more iterations",
    Flag.CURVED: "the loss is far from quadratic over the region, so the transient is not over; run more iterations",
    Flag.DRIFT: "early and late samples point to different solutions, so the solution drifts, or the samples stay "
    "correlated for much of the run; use a stretch over which nothing changes, or model the change",
    Flag.LONG_MEMORY: "the samples are dependent, and the run has too few independent stretches to measure their "
    "long-run covariance; run more iterations",
    Flag.WARMING_UP: f"the warm-up has left no iterates to average; {_OR_CORRECTED}",
    Flag.TRANSIENT: "the average of iterates does not agree with the pooled gradients, as when the algorithm, its "
    "step or the links bias it; run more iterations, use a better connected graph, or use the corrected method",
    Flag.SHORT_BATCHES: f"the batches are too short or too few to show the iterates' spread; {_OR_CORRECTED}",
}
