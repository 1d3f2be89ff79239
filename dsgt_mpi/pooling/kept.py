"""The samples that the warm-up keeps, so that their gradients can be taken at any point."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.problems.base import Feed, Samples, everywhere, in_lanes


class Kept(NamedTuple):
    consensus: Consensus
    feed: Feed
    chunks: list[Samples]

    @property
    def samples(self) -> int:
        """For each agent."""
        return sum(len(samples[0]) for samples in self.chunks)

    @property
    def rows(self) -> int:
        """The samples of all agents."""
        return self.samples * self.consensus.network.agents

    def among(self, lanes: Mask) -> "Kept":
        return Kept(self.consensus.among(lanes), self.feed, in_lanes(self.chunks, lanes))

    def guard(self) -> AbstractContextManager[Any]:
        return self.feed.guard(self.consensus.network.world)

    def gradients(self, samples: Samples, point: Array) -> Array:
        """Of one chunk at ``point`` (lane, d), as (sample, agent, d, lane). Call it within `guard`."""
        return self.feed.gradients(samples, everywhere(point.T, samples[0].shape[1]), None)

    def totals(self, points: Sequence[Array]) -> Array:
        """The sum of all agents' gradients at each point (lane, d), as (point, lane, d). It takes one consensus."""
        with self.guard():
            own = [sum(self.gradients(samples, point).sum(axis=0) for samples in self.chunks) for point in points]
        return self.consensus(np.stack(own, axis=1))[0].mT
