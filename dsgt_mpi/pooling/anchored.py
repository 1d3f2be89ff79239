"""The automatic recipe's sums at an anchor, from the warm-up to the report."""

import copy
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.stateful import State, Stateful, under
from dsgt_mpi.pooling import verdict, warm_up
from dsgt_mpi.pooling.sums import Sums
from dsgt_mpi.problems.base import Feed, Samples, in_lanes
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.flags import Flags

NEAR = 4
"""Squared standard errors for each dimension, within which a point agrees with the corrected estimate."""


class Summary(NamedTuple):
    """What the sums say at a report. The first axis is the lane."""

    point: Array
    """The corrected estimate."""
    covariance: Array
    distribution: Distribution
    flags: Flags
    effective_samples: Array
    """How many independent samples, over all agents, would be as informative as these."""
    dependent: Mask
    """Whether the samples showed dependence, so that ``covariance`` rests on a long-run S."""


class Guidance(NamedTuple):
    """What the sums tell the recursion for its next epoch. The first axis is the lane, unless a shape is given."""

    running: Mask
    """Whether there is a solution to track. Elsewhere the other fields mean nothing."""
    refitted: Mask
    """Whether the anchor comes from a new exact fit, and not from the iterates."""
    anchor: Array
    bread: Array
    """The inverse of the mean Hessian, or Jacobian, of one sample."""
    precision: Array
    """The inverse of the covariance of one sample's gradient."""
    curvature: Array
    """The largest at any agent, relative to the agents' mean."""
    nonlinearity: Array
    """See `warm_up.Fit`."""
    distance: Array
    """Of the iterates' mean from the corrected estimate, in squared standard errors."""
    own_gradient: Array
    """Each hosted agent's mean gradient, less the mean of all agents, as (agent, d, lane)."""


class AnchoredSums(Stateful):
    """Every sample's gradient and Hessian, added up at a point that all agents share.

    A lane is settled once the loss is nearly quadratic over its region. Until then its samples are kept, and
    fitted exactly after each epoch. Later the anchor follows the iterates, and the sums follow it to first order.
    """

    def __init__(self, feed: Feed, start: Array, shortest: int, most_kept: int) -> None:
        """The first epoch has ``shortest`` samples for each agent, and at most ``most_kept`` are kept."""
        self.feed, self.start, self.shortest, self.most_kept = feed, start, shortest, most_kept
        lanes = len(feed.share.lanes)
        self.sums = Sums(np.outer(start, np.ones(lanes)), len(feed.share.agents))
        self.solved, self.settled = np.zeros((2, lanes), bool)
        self.nonlinearity = np.zeros(lanes)
        self.kept: list[Samples] = []

    def state(self) -> State:
        own = {"solved.shared": self.solved, "settled.shared": self.settled, "bend.shared": self.nonlinearity}
        return own | under("sums", self.sums.state())

    @property
    def savable(self) -> bool:
        """Whether `state` is all that this object holds."""
        return not self.kept

    def add(self, world: World, samples: Samples, first: int) -> None:
        """Take in the samples numbered from ``first``. They lie within one epoch, and within one chunk."""
        epoch_end = self.shortest << (first // self.shortest).bit_length()
        if not self.settled.all() and epoch_end <= self.most_kept:
            self._keep(samples, first)
        # The fit takes a user's faults for overflow, so they are named here even in the first epoch.
        if first >= self.shortest or not self.feed.loss:
            with self.feed.guard(world):
                self.sums.add(self.feed, samples, first)

    def _keep(self, samples: Samples, first: int) -> None:
        """In whole chunks, so that the fit does not depend on where reports cut them."""
        if first % (self.feed.share.chunk * self.feed.share.batch_size):
            samples = tuple(map(np.concatenate, zip(self.kept.pop(), samples, strict=True)))
        self.kept.append(samples)

    def _refit(self, consensus: Consensus, count: int) -> Mask:
        """Fit the lanes that are not settled to the kept samples, and say which they were."""
        lanes = ~self.settled & bool(self.kept)
        if lanes.any():
            start = np.tile(self.start, (len(lanes), 1))
            if self.solved.any():
                pooled = self.sums.pool(consensus, count)
                near = pooled.distance(pooled.anchor) < NEAR * len(self.start)
                start[self.solved] = np.where(near[:, None], pooled.point, pooled.anchor)[self.solved]
            sums, solved, nonlinearity = warm_up.fit(
                consensus.among(lanes), self.feed, in_lanes(self.kept, lanes), start[lanes], self.solved[lanes]
            )
            self.sums.replace(lanes, sums)
            self.solved[lanes], self.nonlinearity[lanes] = solved, nonlinearity
        return lanes

    def end_epoch(self, consensus: Consensus, count: int, iterate: Array) -> Guidance:
        """After ``count`` samples for each agent. ``iterate`` (lane, d) is the mean of the epoch's iterates."""
        sums, rows = self.sums, count * consensus.network.agents
        known, refitted = self.solved[0], self._refit(consensus, count)
        pooled = sums.pool(consensus, count)
        if self.feed.share.lanes.start == 0 and self.solved[0] and not known and not self.feed.loss:
            warm_up.check_hessian(consensus, self.feed, self.kept, pooled)
        self.settled |= refitted & self.solved & verdict.settled(pooled, self.nonlinearity, rows)
        if self.settled.all() or 2 * count > self.most_kept:
            self.kept = []

        # The iterates set the anchor, unless they lag behind what the sums already know.
        running, distance = self.solved & pooled.curved, pooled.distance(iterate)
        near = ~refitted & (distance < NEAR * len(self.start))
        anchor = np.where(near[:, None], iterate, np.where(running[:, None], pooled.point, pooled.anchor))
        sums.move(anchor.T, count)
        mean_gradient = np.einsum("lij,lj->il", pooled.hessian, anchor - pooled.point) / rows
        return Guidance(
            running=running,
            refitted=refitted,
            anchor=anchor,
            bread=pooled.bread * rows,
            precision=pooled.precision * rows,
            curvature=sums.steepest(consensus, pooled),
            nonlinearity=self.nonlinearity,
            distance=distance,
            own_gradient=sums.centre - mean_gradient,
        )

    def summary(self, consensus: Consensus, count: int) -> Summary:
        """Changes no state."""
        now, agents = self, consensus.network.agents
        if self.kept:
            now = copy.copy(self)
            now.sums, now.solved, now.nonlinearity = copy.deepcopy((self.sums, self.solved, self.nonlinearity))
            now._refit(consensus, count)
        pooled = now.sums.pool(consensus, count)
        flags = verdict.of_sums(pooled, now.solved, now.nonlinearity, count, agents)
        samples, dependent = np.full(len(flags), float(count * agents)), np.zeros(len(flags), bool)
        return Summary(pooled.point, pooled.covariance, pooled.distribution, flags, samples, dependent)
