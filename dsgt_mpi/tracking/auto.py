"""The automatic recipe: a warm-up, then preconditioned tracking in epochs that double in length."""

import copy

import numpy as np

from dsgt_mpi.arrays import Mask, lanes_last
from dsgt_mpi.inference import verdict
from dsgt_mpi.inference.methods.base import Estimate, Evidence
from dsgt_mpi.inference.sums import Sums
from dsgt_mpi.network.network import Network, Traffic
from dsgt_mpi.problems.base import Samples, in_lanes
from dsgt_mpi.tracking import steps, warm_up
from dsgt_mpi.tracking.cohort import Cohort
from dsgt_mpi.tracking.plan import Plan

NEAR = 4
"""Squared standard errors for each dimension, within which a point agrees with the corrected estimate."""


class AutoCohort(Cohort):
    """Every sample serves twice: in the recursion at the agent's iterate, and in the sums at the anchor.

    Between epochs the agents pool their sums, renew the preconditioner and the step, and move the anchor to
    the mean of the epoch's iterates. A lane is settled once the loss is nearly quadratic over its region.
    Until then its samples are kept, and fitted exactly after each epoch.
    """

    local = (*Cohort.local, "earlier_path_sum")
    shared = (*Cohort.shared, "solved", "settled", "bend", "step_share")

    def __init__(self, plan: Plan, network: Network, lanes: range, horizons: list[int]) -> None:
        super().__init__(plan, network, lanes, horizons)
        self.sums = Sums(self.tracker.x[0], len(network.hosted))
        self.earlier_path_sum = np.zeros_like(self.path_sum)
        self.solved, self.settled = np.zeros((2, len(lanes)), bool)
        self.bend, self.step_share = np.zeros((2, len(lanes)))
        self.kept: list[Samples] = []

    @property
    def savable(self) -> bool:
        return not self.kept

    def _advance(self, network: Network, stop: int, horizon: int) -> None:
        plan, done = self.plan, self.iterations
        epoch_end = plan.sizes.warm_up << (done // plan.sizes.warm_up).bit_length()
        stop, first = min(stop, epoch_end), done * plan.batch_size
        samples = self._draw(network, first, stop - done)
        if not self.settled.all() and epoch_end <= plan.sizes.keep:
            self._keep(samples)
        if done < plan.sizes.warm_up:
            if not plan.model.compiled:  # a user's faults are named here, since the fit takes them for overflow
                with self.feed.guard(network.world):
                    self.sums.add(self.feed, samples, first)
            self.iterations = stop
        else:
            path, _ = self.tracker.advance(network, self.feed, samples, first, steps.schedule(np.arange(done, stop)))
            with self.feed.guard(network.world):
                self.sums.add(self.feed, samples, first)
            self._observe(path[1:])
        if stop == epoch_end:
            traffic = Traffic()
            self._end_epoch(network, traffic)
            self.consensus += np.array([[traffic.rounds], [traffic.bytes_sent / len(self.lanes)]])

    def _keep(self, samples: Samples) -> None:
        """In whole chunks, so that the fit does not depend on where reports cut them."""
        if self.iterations % self.plan.sizes.chunk:
            samples = tuple(map(np.concatenate, zip(self.kept.pop(), samples, strict=True)))
        self.kept.append(samples)

    def _refit(self, network: Network, traffic: Traffic) -> Mask:
        """Fit the lanes that are not settled to the kept samples, and say which they were."""
        lanes = ~self.settled & bool(self.kept)
        if lanes.any():
            start = np.tile(self.plan.origin, (len(lanes), 1))
            if self.solved.any():
                pooled = self.sums.pool(network, traffic, self.iterations * self.plan.batch_size)
                near = pooled.distance(pooled.anchor) < NEAR * self.plan.dim
                start[self.solved] = np.where(near[:, None], pooled.point, pooled.anchor)[self.solved]
            sums, solved, bend = warm_up.fit(
                network, traffic, self.feed, in_lanes(self.kept, lanes), start[lanes], self.solved[lanes]
            )
            self.sums.replace(lanes, sums)
            self.solved[lanes], self.bend[lanes] = solved, bend
        return lanes

    def _end_epoch(self, network: Network, traffic: Traffic) -> None:
        plan, tracker, sums = self.plan, self.tracker, self.sums
        count = self.iterations * plan.batch_size
        known, refitted = self.solved[0], self._refit(network, traffic)
        pooled = sums.pool(network, traffic, count)
        if self.lanes.start == 0 and self.solved[0] and not known and not plan.model.compiled:
            warm_up.check_hessian(network, self.feed, self.kept, pooled)
        self.settled |= refitted & self.solved & verdict.settled(pooled, self.bend, count * plan.agents)
        if self.settled.all() or 2 * self.iterations > plan.sizes.keep:
            self.kept = []

        # The iterates set the anchor, unless they lag behind what the sums already know.
        epoch_sum = network.consensus(self.path_sum - self.earlier_path_sum, traffic=traffic)[0]
        mean = epoch_sum.T / (plan.agents * self.iterations / 2)
        self.earlier_path_sum[...] = self.path_sum
        running = self.solved & pooled.curved
        near = ~refitted & (pooled.distance(mean) < NEAR * plan.dim)
        anchor = np.where(near[:, None], mean, np.where(running[:, None], pooled.point, pooled.anchor))
        sums.move(anchor.T, count)

        # With its own mean gradient as g_old, an agent starts as if the trackers had already mixed.
        np.copyto(tracker.x, sums.anchor, where=refitted)
        np.copyto(tracker.y, 0, where=refitted)
        np.copyto(tracker.gradient, np.nan_to_num(sums.gradient / count), where=refitted)

        # P carries each lane's share of the schedule. No move may be longer than twice one sample's noise.
        longest = steps.longest(plan, self.iterations, sums.steepest(network, traffic, pooled), self.bend)
        self.step_share[...] = np.where(running, np.minimum(longest / steps.schedule(self.iterations), 1), 0)
        gain = self.step_share * count * plan.agents
        tracker.preconditioner[...] = np.where(running, gain * lanes_last(pooled.bread), 0)
        noise = np.einsum("lij,lij->l", pooled.bread, pooled.scatter) / plan.dim
        tracker.reach[...] = np.where(running, 4 * noise / self.step_share, 0)

    def _evidence(self, network: Network, traffic: Traffic) -> Evidence:
        now = self
        if self.kept:
            now = copy.copy(self)
            now.sums, now.solved, now.bend = copy.deepcopy((self.sums, self.solved, self.bend))
            now._refit(network, traffic)
        samples = self.iterations * self.plan.batch_size
        pooled = now.sums.pool(network, traffic, samples)
        flags = verdict.of_sums(pooled, now.solved, now.bend, samples, self.plan.agents)
        memory = 1 / (self.step_share * steps.schedule(self.iterations))
        signs = verdict.Signs(pooled, flags, memory, warm=self.iterations > self.plan.sizes.warm_up)
        return Evidence(*self._average(), pooled.covariance, pooled.law, pooled.point, signs)

    def _flags(self, evidence: Evidence, estimate: Estimate) -> verdict.Flags:
        assert evidence.signs is not None
        if len(estimate.point) == 1:  # shared by all agents, so not from a path
            return evidence.signs.flags[None]
        point, covariance, law, window = estimate
        cutoff = law.cutoff(self.plan.level, self.plan.dim)
        return verdict.of_path(evidence.signs, point, covariance, cutoff, window, self.plan.level)
