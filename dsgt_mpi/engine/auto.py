"""The automatic recipe: a warm-up, then the algorithm on preconditioned gradients, in epochs that double in length."""

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, Mask, lanes_last
from dsgt_mpi.core.linalg import diagonal, invert, sandwich
from dsgt_mpi.core.stateful import State
from dsgt_mpi.engine.cohort import Cohort
from dsgt_mpi.engine.excess import Excess, History
from dsgt_mpi.engine.plan import MAX_ITERATIONS, Plan
from dsgt_mpi.engine.verdict import Signs
from dsgt_mpi.estimators.base import Evidence
from dsgt_mpi.pooling.anchored import AnchoredSums, Guidance

LONGEST_MOVE = 2
"""In units of one sample's noise. Only a rare outlier gives a longer move, which is cut to this length."""
ASTRAY = 100
"""Iterates have diverged if their mean is this many times further off, squared, than the warm-up's estimate was."""
LEAST_FORGETTING = 1
"""If α k is below this, the iterates still remember the epoch's start, so they go on from the anchor."""
MOST_ALLOWED = 1.0
"""The largest excess that widens a region. Its formula is for a small one, and the verdict judges what goes beyond."""
POINTS_IN_AN_EPOCH = 5
"""Rounds that stand for an epoch, in means over its steps."""


class AutoCohort(Cohort):
    """Every sample serves twice: in the recursion at the agent's iterate, and in the sums at the anchor.

    Between epochs the agents pool their sums, renew the preconditioner and the step, and start the algorithm anew
    from where they are.
    """

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        sizes, batch = plan.sizes, plan.batch_size
        self.sums = AnchoredSums(self.feed, plan.origin, sizes.warm_up * batch, sizes.keep * batch)
        self.excess = Excess(plan.protocol, plan.profile(network.world), plan.dim, batch)
        self.first_round = self.excess.first_round(sizes.warm_up) if plan.limits_step else sizes.warm_up
        self.earlier_path_sum = np.zeros_like(self.path_sum)
        self.step_shares = np.zeros((MAX_ITERATIONS.bit_length(), len(lanes)))
        """How much of the step rule each lane uses in each epoch, from the first round on. It is part of P."""
        self.caution = np.ones(len(lanes))
        """A lane's limit to the step is halved whenever its iterates diverge."""

    def _own_state(self) -> State:
        own = {"step_shares.shared": self.step_shares, "caution.shared": self.caution}
        own["first_round.shared"] = np.full(len(self.lanes), self.first_round)
        return own | {"earlier_path_sum": self.earlier_path_sum} | self.sums.state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self.first_round = int(state["first_round.shared"][0])

    def _epoch_starts(self) -> list[int]:
        """Of the recursion's epochs so far."""
        return [self.first_round << epoch for epoch in range((self.iterations // self.first_round).bit_length())]

    @property
    def step_share(self) -> Array:
        """That of the present epoch."""
        return self.step_shares[max(len(self._epoch_starts()) - 1, 0)]

    @property
    def savable(self) -> bool:
        return self.sums.savable

    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        plan, done = self.plan, self.iterations
        epoch_end = plan.sizes.warm_up << (done // plan.sizes.warm_up).bit_length()
        stop, first = min(stop, epoch_end), done * plan.batch_size
        samples = self._draw(network, first, stop - done)
        if done < self.first_round:
            self.iterations = stop
        else:
            path = self.recursion.advance(network, samples, first, done, plan.step(done, stop - done))
            self._observe(path[1:])
        self.sums.add(network.world, samples, first)
        if stop == epoch_end:
            self._end_epoch(network)

    def _end_epoch(self, network: Network) -> None:
        plan, consensus = self.plan, self.consensus(network)
        mean = np.full((len(self.lanes), plan.dim), np.nan)
        if self.iterations > self.first_round:
            mean = consensus(self.path_sum - self.earlier_path_sum)[0].T / (plan.agents * self.iterations / 2)
            self.earlier_path_sum[...] = self.path_sum
        guidance = self.sums.end_epoch(consensus, self.iterations * plan.batch_size, mean)
        self.spent += self._cost(consensus)

        epoch, step = len(self._epoch_starts()) - 1, plan.step(self.iterations, 1)[0]
        if epoch < 0:  # the warm-up goes on
            self.recursion.start(np.broadcast_to(guidance.anchor.T, self.recursion.shape), step)
            return
        earlier_share = self.step_shares[epoch - 1] if epoch else np.zeros(len(self.lanes))
        near = guidance.distance < ASTRAY * plan.dim * self.iterations / self.first_round
        self.caution[~near & (earlier_share > 0)] /= 2
        lagging = earlier_share * step * self.iterations < LEAST_FORGETTING

        longest = step
        if plan.limits_step:
            longest = self.caution * self.excess.best_step(self.iterations, guidance.curvature, guidance.nonlinearity)
        self.step_shares[epoch] = np.where(guidance.running, np.fmin(longest / step, 1), 0)
        self._precondition(guidance)
        self._restart(guidance, lagging | ~near, step)

    def _precondition(self, guidance: Guidance) -> None:
        matrix, centre, precision, reach = self.recursion.preconditioner
        running = guidance.running
        matrix[0] = np.where(running, self.step_share * lanes_last(guidance.bread.mT), 0)
        centre[...] = np.nan_to_num(np.einsum("jil,ajl->ail", matrix[0], guidance.own_gradient))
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
        warm, excess, memory = self.iterations > self.first_round, np.zeros(1), np.ones(1)
        if warm:
            history = self._history()
            excess, memory = self.excess.of_run(history, self.sums.nonlinearity), history.mean(1 / history.steps)
        allowance = 1 + np.fmin(excess, MOST_ALLOWED)
        evidence = Evidence(
            *self._average(),
            covariance=pooled.covariance,
            distribution=pooled.distribution,
            corrected=pooled.point,
            allowance=allowance[:, None, None],
            memory=memory[:, None, None],
        )
        return evidence, Signs(pooled, memory, warm)

    def _history(self) -> History:
        starts = np.array([start for start in self._epoch_starts() if start < self.iterations])
        lengths = np.diff(starts, append=self.iterations)
        rounds = starts[:, None] + lengths[:, None] * np.linspace(0, 1, POINTS_IN_AN_EPOCH)
        rule = np.array([[self.plan.step(int(k), 1)[0] for k in epoch] for epoch in rounds])
        return History(starts, lengths, rule[:, :, None] * self.step_shares[: len(starts), None])

    @np.errstate(all="ignore")
    def first_estimate(self, network: Network) -> Array:
        if self.plan.methods[0] == "corrected":
            return self.sums.point(self.consensus(network), self.iterations * self.plan.batch_size)
        return self._average()[0][0]
