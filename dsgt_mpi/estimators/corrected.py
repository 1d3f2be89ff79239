"""One Newton step from the agents' mean iterate, on the sums of all agents. Every agent gets the same region."""

from dsgt_mpi.estimators.base import Estimate, Evidence, Method


class Corrected(Method):
    def estimate(self, evidence: Evidence) -> Estimate:
        assert evidence.corrected is not None
        return Estimate(evidence.corrected, evidence.covariance, evidence.law)
