"""One Newton step on the exact sums of all agents. It is this package's own, and every agent gets the same region."""

from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Estimator, Evidence


class Corrected(Estimator):
    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        return Estimate(evidence.corrected, evidence.covariance, evidence.distribution)
