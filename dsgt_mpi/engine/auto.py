"""The automatic recipe: a warm-up, then the algorithm on preconditioned gradients, in epochs that double in length."""

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, Mask, lanes_last
from dsgt_mpi.core.linalg import diagonal, invert, sandwich
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.plan import Plan
from dsgt_mpi.engine.step_limit import StepLimit
from dsgt_mpi.engine.verdict import Signs
from dsgt_mpi.estimators.base import Evidence
from dsgt_mpi.pooling.anchored import AnchoredSums, Guidance

LONGEST_MOVE = 2
"""In units of one sample's noise. Only a rare outlier gives a longer move, which is cut to this length."""
ASTRAY = 100
"""Iterates have diverged if their mean is this many times further off, squared, than the warm-up's estimate was."""


class AutoCohort(Cohort):
    """Every sample serves twice: in the recursion at the agent's iterate, and in the sums at the anchor.

    Between epochs the agents pool their sums, renew the preconditioner and the step, and start the algorithm anew
    from where they are.
    """

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        sizes, batch = plan.sizes, plan.batch_size
        self.sums = AnchoredSums(self.feed, plan.origin, sizes.warm_up * batch, sizes.keep * batch)
        self.limit = StepLimit(plan.protocol, plan.stable_step, plan.dim, batch) if plan.limits_step else None
        self.earlier_path_sum = np.zeros_like(self.path_sum)
        self.step_share = np.zeros(len(lanes))
        """How much of the step rule each lane uses. It is part of P."""
        self.caution = np.ones(len(lanes))
        """A lane's limit to the step is halved whenever its iterates diverge."""

    def _own_state(self) -> State:
        own = {"step_share.shared": self.step_share, "caution.shared": self.caution}
        return own | {"earlier_path_sum": self.earlier_path_sum} | self.sums.state()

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
            steps = plan.step(done, stop - done)
            path = self.recursion.advance(network, samples, first, done, steps)
            self._observe(path[1:], self._without_lag(path, steps))
        self.sums.add(network.world, samples, first)
        if stop == epoch_end:
            self._end_epoch(network)

    def _without_lag(self, path: Array, steps: Array) -> Array | None:
        """With P H = I, an iterate moves a share α of the way to the point that its sample suggests."""
        if not any(estimator.without_lag for estimator in self.estimators.values()):
            return None
        shares = np.outer(steps, self.step_share)
        points = np.diff(path, axis=0)
        points *= np.where(shares > 0, 1 / shares, 0)[:, None, None]
        points += path[:-1]
        return points

    def _end_epoch(self, network: Network) -> None:
        plan, consensus = self.plan, self.consensus(network)
        (total,) = consensus(self.path_sum - self.earlier_path_sum)
        self.earlier_path_sum[...] = self.path_sum
        mean = total.T / (plan.agents * self.iterations / 2)
        guidance = self.sums.end_epoch(consensus, self.iterations * plan.batch_size, mean)
        self.spent += self._cost(consensus)

        near = guidance.distance < ASTRAY * plan.dim * self.iterations / plan.sizes.warm_up
        astray = ~near & guidance.running & ~guidance.refitted
        self.caution[astray] /= 2
        step = plan.step(self.iterations, 1)[0]
        longest = self.caution * self.limit.longest(self.iterations, guidance) if self.limit else step
        self.step_share[...] = np.where(guidance.running, np.fmin(longest / step, 1), 0)
        self._precondition(guidance)
        self._restart(guidance, guidance.refitted | astray, step)

    def _precondition(self, guidance: Guidance) -> None:
        matrix, centre, precision, reach = self.recursion.preconditioner
        running = guidance.running
        matrix[0] = np.where(running, self.step_share * lanes_last(guidance.bread), 0)
        centre[...] = np.nan_to_num(np.einsum("ijl,ajl->ail", matrix[0], guidance.own_gradient))
        noise = np.sqrt(diagonal(sandwich(guidance.bread, invert(guidance.precision)[0]))).T * self.step_share
        precision[...] = np.where(running & (noise > 0), 1 / noise, 1)
        reach[...] = np.where(running, (LONGEST_MOVE / self.step_share) ** 2, np.inf)

    def _restart(self, guidance: Guidance, from_anchor: Mask, step: float) -> None:
        """The algorithm's state was in the units of the old P. Each agent's own mean gradient stands in for it."""
        recursion, anchor = self.recursion, np.broadcast_to(guidance.anchor.T, self.recursion.shape)
        recursion.start(np.where(from_anchor, anchor, recursion.x), step)
        recursion.gradient[...] = np.nan_to_num(guidance.own_gradient)
        recursion.delivery.restart(anchor, step, self.iterations)

    def _evidence(self, consensus: Consensus) -> tuple[Evidence, Signs]:
        plan = self.plan
        pooled = self.sums.summary(consensus, self.iterations * plan.batch_size)
        memory = 1 / (self.step_share * plan.step(self.iterations, 1))
        evidence = Evidence(*self._average(), pooled.covariance, pooled.distribution, pooled.point)
        return evidence, Signs(pooled, memory, warm=self.iterations > plan.sizes.warm_up)

    @np.errstate(all="ignore")
    def first_estimate(self, network: Network) -> Array:
        if self.plan.methods[0] == "corrected":
            return self.sums.point(self.consensus(network), self.iterations * self.plan.batch_size)
        return self._average()[0][0]
