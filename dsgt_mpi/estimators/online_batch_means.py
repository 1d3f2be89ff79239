"""Overlapping batch means that need no horizon (Zhu, Chen and Wu). Batch m starts at ⌊C m^(2/(1−α))⌋."""

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.estimators.base import Estimate, Evidence
from dsgt_mpi.estimators.partial_sums import PartialSums
from dsgt_mpi.regions.distributions import Distribution


class OnlineBatchMeans(PartialSums):
    """C is such that 5,000 iterates make 2(d + 6) batches, which weigh about as much as those of `BatchMeans`."""

    def lengths(self, count: int) -> Array:
        power, pace = 2 / (1 - (self.shape.decay or 0.505)), 2 * (self.shape.dim + 6)
        starts = 5000 * (np.arange(pace * (count / 5000) ** (1 / power) + 1) / pace) ** power
        return np.diff(np.unique(np.append(np.minimum(starts, count), count).astype(int)))

    def estimate(self, evidence: Evidence) -> Estimate:
        lengths = self.lengths(evidence.iterates).astype(float)
        weight = lengths @ (lengths + 1) / 2
        covariance = self.spread(evidence) / (weight * evidence.iterates)
        if self.shape.horizons:
            return Estimate(evidence.average, covariance, Distribution())
        freedom = 6 * weight**2 / (lengths**4).sum()  # Satterthwaite's
        return Estimate(
            evidence.average, covariance, Distribution("hotelling", freedom), (lengths**3).sum() / weight / 4
        )
