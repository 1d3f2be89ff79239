"""Studentising by the path's own partial sums (Lee, Liao, Seo and Shin): V = k⁻² Σ_s s² (x̄_s − x̄)(x̄_s − x̄)ᵀ.

V does not converge to Σ, so its diagonal gives no standard errors; the cut-off comes from a law of its own.
"""

import numpy as np

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Evidence
from dsgt_mpi.estimators.batch_means import SPARE_BATCHES
from dsgt_mpi.estimators.partial_sums import PartialSums
from dsgt_mpi.regions.distributions import Distribution


class RandomScaling(PartialSums):
    def lengths(self, count: int) -> Array:
        return np.array([count])

    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        covariance = self.spread(state, evidence) / float(evidence.iterates) ** 3
        # V's smallest direction rests on wiggles about as short as one of d + 6 equal batches.
        window = evidence.iterates / (covariance.shape[-1] + SPARE_BATCHES + 1)
        covariance = evidence.widened(covariance, evidence.share_shown(window))
        return Estimate(evidence.average, covariance, Distribution("random-scaling"), window)
