"""Each agent's sums of gradients, Hessians and their products at a point that all agents share.

From them, consensus gives the corrected estimate anchor − H⁻¹G and its sandwich covariance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.consensus import Consensus
from dsgt_mpi.core.arrays import Array, Mask, by_lane, lanes_last
from dsgt_mpi.core.linalg import apply, diagonal, invert, quadratic, sandwich
from dsgt_mpi.core.products import add_powers, add_products
from dsgt_mpi.core.stateful import State, Stateful
from dsgt_mpi.problems.base import Feed, Samples, everywhere
from dsgt_mpi.regions.distributions import Distribution


class Pooled(NamedTuple):
    """What the sums of all agents say. The first axis is the lane."""

    anchor: Array
    point: Array
    hessian: Array
    bread: Array
    """The inverse of ``hessian``."""
    scatter: Array
    precision: Array
    """The inverse of ``scatter``."""
    freedom: Array
    """For each coordinate, how many normal samples would determine its entry of S as well as these do."""
    curved: Mask
    """Whether H is positive definite."""
    noisy: Mask
    """Whether S is."""

    @property
    def covariance(self) -> Array:
        return sandwich(self.bread, self.scatter)

    @property
    def distribution(self) -> Distribution:
        """Hotelling's, since S is estimated. It tends to χ², and more slowly under heavy tails."""
        return Distribution("hotelling", 1 / (1 / self.freedom).mean(axis=1) + self.freedom.shape[1] - 1)

    def distance(self, point: Array) -> Array:
        """From the corrected estimate, in squared standard errors."""
        return quadratic(self.precision, apply(self.hessian, point - self.point))


class Sums(Stateful):
    def __init__(self, anchor: Array, agents: int) -> None:
        dim, lanes = anchor.shape
        self.anchor = anchor.copy()
        self.gradient, self.fourth, self.centre = np.zeros((3, agents, dim, lanes))
        self.hessian, self.scatter = np.zeros((2, agents, dim, dim, lanes))

    def state(self) -> State:
        return {
            "gradient": self.gradient,
            "hessian": self.hessian,
            "scatter": self.scatter,
            "fourth": self.fourth,
            "centre": self.centre,
            "anchor.shared": self.anchor,
        }

    @classmethod
    def of(cls, feed: Feed, chunks: Sequence[Samples], anchor: Array) -> "Sums":
        """Of these samples alone, and centred at each agent's mean gradient on them."""
        sums, count = cls(anchor, chunks[0][0].shape[1]), sum(len(samples[0]) for samples in chunks)
        for number, samples in enumerate(chunks):
            sums.add(feed, samples, None, recentre=not number)
        shift = sums.gradient / count - sums.centre
        sums.scatter -= count * shift[:, :, None] * shift[:, None]
        sums.scatter *= count / max(count - 1, 1)
        sums.centre += shift
        return sums

    def add(self, feed: Feed, samples: Samples, first: int | None, recentre: bool = False) -> None:
        """Products are taken about ``centre``, which stands for the agent's mean gradient."""
        gradients = feed.gradients(samples, everywhere(self.anchor, len(self.gradient)), first, self.hessian)
        if recentre:
            self.centre[...] = gradients.mean(axis=0)
        add_powers(self.gradient, self.fourth, gradients, self.centre)
        add_products(self.scatter, gradients)

    def move(self, anchor: Array, count: int) -> None:
        """Carry the gradients of ``count`` samples to a new anchor, to first order."""
        self.gradient += np.einsum("aijl,jl->ail", self.hessian, anchor - self.anchor)
        self.anchor[...] = anchor
        self.centre[...] = self.gradient / count

    def replace(self, lanes: Mask, other: "Sums") -> None:
        for own, new in zip(self.state().values(), other.state().values(), strict=True):
            own[..., slice(None) if lanes.all() else lanes] = new

    def pool(self, consensus: Consensus, count: int) -> Pooled:
        totals = consensus(self.gradient, self.hessian, self.scatter, self.fourth)
        gradient, hessian, scatter, fourth = (by_lane(total[None])[0] for total in totals)
        (bread, curved), (precision, noisy) = invert(hessian), invert(scatter)
        rows = count * consensus.network.agents
        excess = np.nan_to_num(fourth / diagonal(scatter) / diagonal(scatter), nan=1) - 1 / rows
        freedom = 2 / np.maximum(excess, 2 / rows)
        point = self.anchor.T - np.nan_to_num(apply(bread, gradient))
        return Pooled(self.anchor.T.copy(), point, hessian, bread, scatter, precision, freedom, curved, noisy)

    def steepest(self, consensus: Consensus, pooled: Pooled) -> Array:
        """The largest curvature at any agent, in any direction, relative to the agents' mean."""
        bread = lanes_last(pooled.bread).copy() * consensus.network.agents
        direction = np.broadcast_to(np.sqrt(np.abs(diagonal(pooled.bread))).T, self.gradient.shape)
        for _ in range(8):  # power iteration
            pushed = np.einsum("aijl,ajl->ail", self.hessian, direction)
            following = np.einsum("ijl,ajl->ail", bread, pushed)
            ratio = np.nan_to_num((following * pushed).sum(axis=1) / (direction * pushed).sum(axis=1))
            direction = following / ratio[:, None]
        return np.maximum(consensus(np.abs(ratio), merge=np.maximum)[0], 1)
