"""Sums over all agents for some replications, with an account of what each replication's sums cost."""

from dataclasses import dataclass, replace

import numpy as np

from dsgt_mpi.comm.network import Network, SumPlan
from dsgt_mpi.core.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Consensus:
    """Call it with values of shape (hosted agent, …) that hold equally many numbers for each of its lanes."""

    network: Network
    account: Array
    """For each lane of the cohort, the sums that it has needed, and the numbers in them. The shape is (2, lane)."""
    lanes: Indices
    """The lanes that this object serves, as positions in the account."""
    plan: SumPlan | None = None
    """The way around any links that are cut."""

    @classmethod
    def of(cls, network: Network, lanes: int, plan: SumPlan | None = None) -> "Consensus":
        return cls(network, np.zeros((2, lanes)), np.arange(lanes), plan)

    def among(self, lanes: Mask) -> "Consensus":
        """For values that hold only these of its lanes."""
        return replace(self, lanes=self.lanes[lanes])

    def __call__(self, *values: Array, merge: np.ufunc = np.add, needed: Mask | None = None) -> list[Array]:
        """Only the lanes that ``needed`` the sum pay for it, so that no lane's cost depends on those beside it."""
        paying = self.lanes if needed is None else self.lanes[needed]
        self.account[0, paying] += 1
        self.account[1, paying] += sum(value[0].size for value in values) / len(self.lanes)
        return self.network.consensus(*values, merge=merge, plan=self.plan)
