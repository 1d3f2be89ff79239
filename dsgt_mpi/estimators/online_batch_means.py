"""Overlapping batch means that need no horizon (Zhu, Chen and Wu). Batch m starts at ⌊C m^(2/(1−α))⌋."""

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Evidence
from dsgt_mpi.estimators.batch_means import SPARE_BATCHES
from dsgt_mpi.estimators.partial_sums import PartialSums
from dsgt_mpi.regions.distributions import Distribution

USUAL_RUN = 5000
"""C is such that this many iterates make 2(d + 6) batches, which weigh about as much as half as many equal ones."""


class OnlineBatchMeans(PartialSums):
    def __init__(self, dim: int, decay: float, hotelling: bool) -> None:
        self.usual_batches, self.power, self.hotelling = 2 * (dim + SPARE_BATCHES), 2 / (1 - decay), hotelling

    def lengths(self, count: int) -> Array:
        batches = self.usual_batches * (count / USUAL_RUN) ** (1 / self.power)
        starts = USUAL_RUN * (np.arange(batches + 1) / self.usual_batches) ** self.power
        return np.diff(np.unique(np.append(np.minimum(starts, count), count).astype(int)))

    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        lengths = self.lengths(evidence.iterates).astype(float)
        weight = lengths @ (lengths + 1) / 2
        window = (lengths**3).sum() / weight / 4  # half the length of a typical batch
        spread = self.spread(state, evidence) / (weight * evidence.iterates)
        covariance = evidence.widened(spread, evidence.share_shown(window))
        freedom = 6 * weight**2 / (lengths**4).sum()  # Satterthwaite's
        distribution = Distribution("hotelling", freedom) if self.hotelling else Distribution()
        return Estimate(evidence.average, covariance, distribution, window)
