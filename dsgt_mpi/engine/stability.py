"""The longest stable step of any algorithm on any network, found by a pilot run that needs no data.

Every agent gets the loss ½ ‖x‖² and a random start, and each lane tries another step.
"""

from dataclasses import replace

import numpy as np

from dsgt_mpi.comm.base import World
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.errors import DivergenceError
from dsgt_mpi.engine.delivery import Protocol
from dsgt_mpi.engine.recursion import Recursion
from dsgt_mpi.problems.base import Feed, Samples, Share
from dsgt_mpi.problems.derivatives import GAUSSIAN, Loss, differentiate
from dsgt_mpi.topology.faults import Faults

STEPS = 1.9 * 0.8 ** np.arange(16)
"""The steps of one pilot. Even a single agent is unstable from 2."""
PILOTS = 4
"""Each tries the next shorter steps, which ends near 10⁻⁶."""
MOST_ROUNDS, LEAST_ROUNDS, MESSAGES = 1024, 64, 100_000
"""A pilot passes about this many messages. A slower instability is left to the automatic recipe's restarts."""
COMPRESSED_DIM = 4
"""A single number is quantised exactly, so with compression the pilot needs a few."""
PIECE = 64
"""Rounds that are run at once."""


class Bowl(Feed):
    """The gradient is x: that of a penalty alone."""

    loss = Loss(GAUSSIAN, 0.0, 1.0)

    def __init__(self, share: Share, dim: int) -> None:
        super().__init__(share)
        self.dim = dim

    def draw(self, first: int, count: int) -> Samples:
        agents, lanes = len(self.share.agents), len(self.share.lanes)
        return np.zeros((count, agents, self.dim, lanes)), np.zeros((count, agents, lanes))

    def gradients(self, samples: Samples, points: Array, first: int | None, hessian: Array | None = None) -> Array:
        gradients = np.empty(samples[0].shape)
        differentiate(self.loss, samples[0], samples[1], points, gradients, np.empty(samples[1].shape))
        return gradients


@np.errstate(all="ignore")
def stable_step(protocol: Protocol) -> float:
    """Step times curvature. It is at most a fifth below the limit."""
    faults = protocol.faults
    quiet = Faults([model for model in faults.models if not model.noise], faults.seed)
    for pilot in range(PILOTS):
        steps = STEPS * (0.8 ** len(STEPS)) ** pilot
        unstable = np.flatnonzero(~_shrinks(replace(protocol, faults=quiet), steps))
        first_safe = unstable.max(initial=-1) + 1
        if first_safe < len(steps):
            return float(steps[first_safe])
    name = type(protocol.outline.algorithm).__name__
    raise DivergenceError(f"{name} diverges on this network at every step down to {steps[-1]:.0e}, even on ½ ‖x‖²")


def _shrinks(protocol: Protocol, steps: Array) -> np.ndarray:
    weights, network = protocol.weights, Network(protocol.weights, World())
    dim = COMPRESSED_DIM if protocol.faults.shortens else 1
    feed = Bowl(Share(0, network.hosted, weights.agents, range(len(steps)), len(steps), 1, PIECE), dim)
    recursion = Recursion(protocol, network, feed, np.zeros(dim), preconditioned=True)
    recursion.preconditioner.matrix[0] = np.eye(dim)[:, :, None] * steps
    start = np.random.default_rng(0).normal(size=(weights.agents, dim, 1)).repeat(len(steps), axis=2)
    recursion.start(start, 1.0)
    recursion.gradient[...] = start

    messages = len(weights.messages(0, 1)[0]) + weights.agents
    talking_rounds = np.clip(MESSAGES // messages, LEAST_ROUNDS, MOST_ROUNDS)
    samples = feed.draw(0, PIECE)
    for first in range(0, int(talking_rounds * min(protocol.faults.wait, PIECE)), PIECE):
        path = recursion.advance(network, samples, first, first, np.ones(PIECE))
    return (path[1:] ** 2).mean(axis=(0, 1, 2)) < (start**2).mean()
