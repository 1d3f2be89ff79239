"""An agent's own average of iterates, with the covariance H⁻¹SH⁻¹."""

from dsgt_mpi.estimators.base import Estimate, Evidence, Method


class Plugin(Method):
    def estimate(self, evidence: Evidence) -> Estimate:
        return Estimate(evidence.average, evidence.covariance, evidence.law)
