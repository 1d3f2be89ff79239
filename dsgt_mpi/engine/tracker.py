"""The state of the recursion, and the call that advances it."""

from collections.abc import Callable

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, aligned
from dsgt_mpi.core.stateful import State, Stateful
from dsgt_mpi.engine import loop
from dsgt_mpi.engine.mixing import mix
from dsgt_mpi.problems.base import Feed, Samples
from dsgt_mpi.problems.derivatives import Loss


class Tracker(Stateful):
    """Each hosted agent's iterate x, tracker y and last gradient, as (agent, d, lane)."""

    def state(self) -> State:
        return {
            "x": self.x,
            "y": self.y,
            "gradient": self.gradient,
            "preconditioner.shared": self.preconditioner,
            "reach.shared": self.reach,
        }

    def __init__(self, start: Array, agents: int, lanes: int, preconditioned: bool) -> None:
        dim = len(start)
        self.pairs = aligned(agents, 2, dim, lanes)
        self.x, self.y = self.pairs[:, 0], self.pairs[:, 1]
        self.x[...], self.y[...] = start[:, None], 0
        self.gradient = aligned(agents, dim, lanes)
        self.preconditioner = aligned(dim * preconditioned, dim, lanes)
        self.gradient[...] = self.preconditioner[...] = 0
        self.reach = np.zeros(lanes)

    def advance(
        self, network: Network, feed: Feed, samples: Samples, first: int, steps: Array, passenger: Array | None = None
    ) -> tuple[Array, Array]:
        """One round for each step size. Returns the iterates, the old one first, and unless preconditioned g − g_old.

        A ``passenger`` (agent, …) travels in the same messages, and is mixed in place in every round.
        """
        agents, own = len(self.x), self.pairs.reshape(len(self.x), -1)
        buffer, exchange = network.channel(own.shape[1]) if network.world.size > 1 else (own, None)
        buffer[:agents] = own
        if passenger is not None:
            exchange = _carrying(network, buffer, passenger.reshape(agents, -1))
        path, changes = (
            aligned(len(steps) + 1, *self.x.shape),
            aligned(len(steps) * (not self.preconditioner.size) or 1, *self.x.shape),
        )
        path[0] = self.x
        batch = aligned(feed.share.batch_size, *self.x.shape)
        evaluate = None if feed.loss else feed.in_loop(samples, path, first, batch, network.world)
        features, responses = samples if feed.loss else (np.empty((0,) * 4), np.empty((0,) * 3))
        loop.advance(
            network.mixing,
            buffer,
            self.gradient.reshape(agents, -1),
            steps,
            self.preconditioner,
            self.reach,
            id(exchange) if exchange else 0,
            id(evaluate) if evaluate else 0,
            feed.loss or Loss(0, 0.0, 0.0),
            features,
            responses,
            batch,
            path,
            changes,
        )
        own[...] = buffer[:agents]
        return path, changes

    def spread(self, network: Network) -> tuple[Array, Array]:
        """The agents' mean iterate (d, lane), and their root mean square distance from it (lane)."""
        mean = network.consensus(self.x)[0] / network.agents
        return mean, np.sqrt(network.consensus(((self.x - mean) ** 2).sum(axis=1))[0] / network.agents)


def _carrying(network: Network, buffer: Array, passenger: Array) -> Callable[[int], None]:
    agents, width = len(passenger), buffer.shape[1]
    wide, exchange = network.channel(width + passenger.shape[1])

    def carry(t: int) -> None:
        np.concatenate([buffer[:agents], passenger], axis=1, out=wide[:agents])
        if exchange:
            exchange(t)
        buffer[agents:] = wide[agents:, :width]
        mix(network.mixing, wide[:, width:].copy(), passenger)

    return carry
