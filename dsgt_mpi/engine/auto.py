"""The automatic recipe: a warm-up, then preconditioned tracking in epochs that double in length."""

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network, Traffic
from dsgt_mpi.core.arrays import lanes_last
from dsgt_mpi.core.linalg import invert
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine import steps, verdict
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.estimators.base import Estimate, Evidence
from dsgt_mpi.pooling.anchored import AnchoredSums
from dsgt_mpi.regions.flags import Flags


class AutoCohort(Cohort):
    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        self.sums = AnchoredSums(
            self.feed, plan.origin, plan.sizes.warm_up * plan.batch_size, plan.sizes.keep * plan.batch_size
        )
        self.earlier_path_sum = np.zeros_like(self.path_sum)
        self.step_share = np.zeros(len(lanes))

    def _own(self) -> State:
        own = {"earlier_path_sum": self.earlier_path_sum, "step_share.shared": self.step_share}
        return super()._own() | own | self.sums.state()

    @property
    def savable(self) -> bool:
        return self.sums.savable

    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        plan, done = self.plan, self.iterations
        epoch_end = plan.sizes.warm_up << (done // plan.sizes.warm_up).bit_length()
        stop, first = min(stop, epoch_end), done * plan.batch_size
        samples = self._draw(network, first, stop - done)
        if done < plan.sizes.warm_up:
            self.iterations = stop
        else:
            path, _ = self.tracker.advance(network, self.feed, samples, first, steps.schedule(np.arange(done, stop)))
            self._observe(path[1:])
        self.sums.add(network.world, samples, first)
        if stop == epoch_end:
            self._end_epoch(network)

    def _end_epoch(self, network: Network) -> None:
        plan, tracker, consensus = self.plan, self.tracker, Consensus.of(network, len(self.lanes))
        mean = consensus(self.path_sum - self.earlier_path_sum)[0].T / (plan.agents * self.iterations / 2)
        self.earlier_path_sum[...] = self.path_sum
        told = self.sums.end_epoch(consensus, self.iterations * plan.batch_size, mean)
        self.consensus += 2 * consensus.account * [[len(plan.weights.tree)], [8 * (plan.agents - 1)]]

        # With its own mean gradient as g_old, an agent starts as if the trackers had already mixed.
        np.copyto(tracker.x, told.anchor.T, where=told.refitted)
        np.copyto(tracker.y, 0, where=told.refitted)
        np.copyto(tracker.gradient, np.nan_to_num(told.own_gradient), where=told.refitted)

        # P carries each lane's share of the schedule. No move may be longer than twice one sample's noise.
        longest = steps.longest(plan, self.iterations, told.curvature, told.nonlinearity)
        self.step_share[...] = np.where(told.running, np.minimum(longest / steps.schedule(self.iterations), 1), 0)
        tracker.preconditioner[...] = np.where(told.running, self.step_share * lanes_last(told.bread), 0)
        noise = np.einsum("lij,lij->l", told.bread, invert(told.precision)[0]) / plan.dim
        tracker.reach[...] = np.where(told.running, 4 * noise / self.step_share, 0)

    def _evidence(self, network: Network, traffic: Traffic) -> Evidence:
        pooled = self.sums.summary(Consensus.of(network, len(self.lanes)), self.iterations * self.plan.batch_size)
        memory = 1 / (self.step_share * steps.schedule(self.iterations))
        signs = verdict.Signs(pooled, pooled.flags, memory, warm=self.iterations > self.plan.sizes.warm_up)
        return Evidence(*self._average(), pooled.covariance, pooled.distribution, pooled.point, signs)

    def _flags(self, evidence: Evidence, estimate: Estimate) -> Flags:
        assert evidence.signs is not None
        if len(estimate.point) == 1:  # shared by all agents, so not from a path
            return evidence.signs.flags[None]
        point, covariance, law, window = estimate
        cutoff = law.cutoff(self.plan.level, self.plan.dim)
        return verdict.of_path(evidence.signs, point, covariance, cutoff, window, self.plan.level)
