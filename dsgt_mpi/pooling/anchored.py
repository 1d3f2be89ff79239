"""The automatic recipe's sums at an anchor, from the warm-up to the report."""

import copy
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.comm.world import World
from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import sandwich
from dsgt_mpi.core.stateful import State, Stateful, under
from dsgt_mpi.pooling import curvature, hessian_check, noise, verdict, warm_up, widths
from dsgt_mpi.pooling.cells import Cells
from dsgt_mpi.pooling.kept import Kept
from dsgt_mpi.pooling.sums import Form, Pooled, Sums
from dsgt_mpi.problems.base import Feed, Samples
from dsgt_mpi.problems.functions import FunctionFeed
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
        agents, dim, lanes = len(feed.share.agents), len(start), len(feed.share.lanes)
        equations = isinstance(feed, FunctionFeed) and feed.equations
        form = Form.of(lanes, dim, equations, jumps=not feed.smooth)
        self.fit = warm_up.Fit.unsolved(Sums(np.outer(start, np.ones(lanes)), form, Cells(agents, dim, lanes)))
        """The latest exact fit. Later samples are added to its sums."""
        self.settled = np.zeros(lanes, bool)
        self.kept: list[Samples] = []

    def state(self) -> State:
        sums, solved, nonlinearity, _ = self.fit
        own = {"solved.shared": solved, "settled.shared": self.settled, "nonlinearity.shared": nonlinearity}
        return own | under("sums", sums.state())

    def restore_format_1(self, state: State, count: int) -> None:
        """Into a new object, from a state of ``count`` samples for each agent, which may hold other arrays too.

        That format has no cells, so dependence and drift are judged from the samples that follow.
        """
        self.restore(self.state() | state | {"nonlinearity.shared": state["bend.shared"]})
        self.fit.sums.cells.skipped[...] = count

    @property
    def nonlinearity(self) -> Array:
        """See `warm_up.Fit`."""
        return self.fit.nonlinearity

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
        if first >= self.shortest or isinstance(self.feed, FunctionFeed):
            with self.feed.guard(world):
                self.fit.sums.add(self.feed, samples, first)

    def _keep(self, samples: Samples, first: int) -> None:
        """In whole chunks, so that the fit does not depend on where reports cut them."""
        if first % (self.feed.share.chunk * self.feed.share.batch_size):
            samples = tuple(map(np.concatenate, zip(self.kept.pop(), samples, strict=True)))
        self.kept.append(samples)

    def _refit(self, consensus: Consensus, count: int) -> Mask:
        """Fit the lanes that are not settled to the kept samples, and say which they were."""
        lanes = ~self.settled & bool(self.kept)
        if not lanes.any():
            return lanes
        start, dim = np.tile(self.start, (len(lanes), 1)), len(self.start)
        resumed = lanes & self.fit.solved & ~self.fit.by_chance
        if resumed.any():
            pooled = self.fit.sums.pool(consensus, count, needed=resumed)
            near = pooled.distance(pooled.anchor) < NEAR * dim
            start[resumed] = np.where(near[:, None], pooled.point, pooled.anchor)[resumed]
        kept = Kept(consensus, self.feed, self.kept).among(lanes)
        found = warm_up.fit(kept, start[lanes], self.fit.sums.form.among(lanes), resumed[lanes])
        self.fit.replace(lanes, found)
        return lanes

    def _settle(self, consensus: Consensus, pooled: Pooled, count: int, lanes: Mask) -> None:
        """Settle those of the refitted ``lanes`` that need no more refits."""
        (sums, solved, nonlinearity, by_chance), dim = self.fit, len(self.start)
        lanes = lanes & solved & ~by_chance & verdict.settled(pooled, nonlinearity, count * consensus.network.agents)
        # Dependent samples are worth fewer. That does not matter if even one would be enough.
        doubtful = lanes & ~verdict.straight(nonlinearity, dim, 1)
        if doubtful.any():
            found = noise.assess(consensus.among(doubtful), sums, pooled.among(doubtful), count, doubtful)
            enough = verdict.straight(nonlinearity[doubtful], dim, found.effective_samples)
            lanes[doubtful] = enough & ~found.too_long
        self.settled |= lanes

    def end_epoch(self, consensus: Consensus, count: int, iterate: Array) -> Guidance:
        """After ``count`` samples for each agent. ``iterate`` (lane, d) is the mean of the epoch's iterates."""
        sums, rows, solved_before = self.fit.sums, count * consensus.network.agents, self.fit.solved.copy()
        refitted = self._refit(consensus, count)
        pooled = sums.pool(consensus, count)
        first_fit = self.fit.solved & ~solved_before & ~sums.form.jumps & (np.array(self.feed.share.lanes) == 0)
        if first_fit.any():
            hessian_check.check(Kept(consensus, self.feed, self.kept).among(first_fit), pooled.among(first_fit))
        self._settle(consensus, pooled, count, refitted)
        if self.settled.all() or 2 * count > self.most_kept:
            self.kept = []

        running = self.fit.solved & pooled.regular
        sums.form.equations[...] |= running & pooled.equations & ~sums.form.jumps
        wide = running & sums.form.jumps
        if wide.any():
            sums.form.widths[wide] = pooled.among(wide).adjust(sums.form.widths[wide])[0]

        # The iterates set the anchor, unless they lag behind what the sums already know.
        distance = pooled.distance(iterate)
        near = ~refitted & (distance < NEAR * len(self.start))
        anchor = np.where(running[:, None], pooled.point, pooled.anchor)
        anchor[near] = iterate[near]
        sums.move(anchor.T, count)
        mean_gradient = np.einsum("lij,lj->il", pooled.hessian, anchor - pooled.point) / rows
        return Guidance(
            running=running,
            refitted=refitted,
            anchor=anchor,
            bread=pooled.bread * rows,
            precision=pooled.precision * rows,
            curvature=curvature.steepest(consensus, sums.hessian, pooled),
            nonlinearity=self.fit.nonlinearity,
            distance=distance,
            own_gradient=sums.centre - mean_gradient,
        )

    def point(self, consensus: Consensus, count: int) -> Array:
        """The corrected estimate (lane, d) without a refit, and NaN where there is none yet. Changes no state."""
        return self.fit.sums.corrected(consensus, self.fit.solved)

    def summary(self, consensus: Consensus, count: int) -> Summary:
        """Changes no state."""
        now = self
        if self.kept:
            now = copy.copy(self)
            now.fit = copy.deepcopy(self.fit)
            now._refit(consensus, count)
        sums, solved, nonlinearity, _ = now.fit
        pooled = sums.pool(consensus, count)
        found = noise.assess(consensus, sums, pooled, count)
        agents = consensus.network.agents
        inflation = np.where(sums.form.jumps, widths.inflation(nonlinearity, pooled.half_width, count * agents), 1)
        return Summary(
            point=pooled.point,
            covariance=sandwich(pooled.bread, found.scatter) * inflation[:, None, None],
            distribution=Distribution("hotelling", found.freedom),
            flags=verdict.of_sums(pooled, found, solved, nonlinearity, count, agents),
            effective_samples=found.effective_samples,
            dependent=found.dependent,
        )
