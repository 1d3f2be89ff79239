"""The paper's plug-in estimator: an agent's own average of iterates, with the covariance H⁻¹SH⁻¹."""

from dsgt_mpi.core.stateful import State
from dsgt_mpi.estimators.base import Estimate, Estimator, Evidence


class Plugin(Estimator):
    def estimate(self, state: State, evidence: Evidence) -> Estimate:
        return Estimate(evidence.average, evidence.allowance * evidence.covariance, evidence.distribution)
