"""One rank's view of the agents' network: whom it hosts, whom they talk to, and their consensus."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.world import Routes, World
from dsgt_mpi.core.arrays import Array, Array1, Indices, aligned
from dsgt_mpi.core.errors import require
from dsgt_mpi.topology.weights import Weights


class Mixing(NamedTuple):
    """The hosted agents' weights, in compressed rows. ``rows`` index a buffer of hosted agents, then ghosts."""

    starts: Indices
    rows: Indices
    weights: Array1


@dataclass
class Traffic:
    """Messages between agents. They count alike whether or not one rank hosts both ends."""

    rounds: int = 0
    bytes_sent: int = 0


class Network:
    """A ghost is a neighbour that another rank hosts."""

    def __init__(self, weights: Weights, world: World) -> None:
        require(
            weights.agents >= world.size,
            f"there are fewer agents ({weights.agents}) than ranks ({world.size}); start at most one rank per agent",
        )
        self.weights, self.world, self.agents = weights, world, weights.agents
        self.hosted = world.share(self.agents)
        self.host = np.arange(self.agents) * world.size // self.agents

        block = weights.matrix[self.hosted.start : self.hosted.stop]
        self.ghosts = np.setdiff1d(block.indices, self.hosted)
        self.row = np.full(self.agents, -1)
        self.row[np.r_[self.hosted, self.ghosts]] = np.arange(len(self.hosted) + len(self.ghosts))
        self.mixing = Mixing(block.indptr.astype(np.int64), self.row[block.indices], block.data)

        self.sends, self.receives = self._routes(self._crossing(np.r_[weights.edges, weights.edges[:, ::-1]]))
        world.join(sorted(self.receives), sorted(self.sends))
        self.channels: dict[int, tuple[Array, Callable[..., None]]] = {}
        self._plan_consensus()

    def _crossing(self, edges: Iterable[tuple[int, int]] | Indices) -> list[list[int]]:
        pairs = np.array(edges).reshape(-1, 2)
        return pairs[self.host[pairs[:, 0]] != self.host[pairs[:, 1]]].tolist()

    def _routes(self, messages: list[list[int]]) -> tuple[Routes, Routes]:
        """This rank's part in messages from one agent to another."""
        sends, receives = defaultdict(set), defaultdict(set)
        for source, target in messages:
            if source in self.hosted:
                sends[int(self.host[target])].add(int(self.row[source]))
            elif target in self.hosted:
                receives[int(self.host[source])].add(int(self.row[source]) - len(self.hosted))
        return {r: sorted(rows) for r, rows in sends.items()}, {r: sorted(rows) for r, rows in receives.items()}

    def _plan_consensus(self) -> None:
        self.inward, self.outward, informed = [], [], {0}
        for level in self.weights.tree:
            crossing = self._crossing(level) if self.world.size > 1 else []
            merges = [(self.row[parent], self.row[child]) for parent, child in level if parent in self.hosted]
            self.inward.append((self._routes([edge[::-1] for edge in crossing]) if crossing else None, merges))
            # Each rank needs the result once, over the first edge that reaches it.
            source = {int(self.host[c]): int(self.host[p]) for p, c in crossing if self.host[c] not in informed}
            if source:
                informed |= source.keys()
                sends = {target: [0] for target, rank in source.items() if rank == self.world.rank}
                self.outward.append((sends, {source[self.world.rank]: [0]} if self.world.rank in source else {}))

    def buffer(self, width: int) -> Array:
        """One row of numbers for each hosted agent, then one for each ghost."""
        buffer = aligned(len(self.hosted) + len(self.ghosts), width)
        buffer.fill(0)
        return buffer

    def channel(self, width: int) -> tuple[Array, Callable[..., None] | None]:
        """A buffer, and a call that refreshes its ghost rows from their hosts. In one process there is no call."""
        if width in self.channels:
            return self.channels[width]
        buffer = self.buffer(width)
        exchange = self.world.channel(buffer[: len(self.hosted)], self.sends, buffer[len(self.hosted) :], self.receives)
        if exchange:
            self.channels[width] = buffer, exchange
        return buffer, exchange

    def consensus(self, *values: Array, traffic: Traffic | None = None, merge: np.ufunc = np.add) -> list[Array]:
        """The sum over all agents of each value, whose first axis is the hosted agents.

        Partial sums travel up a spanning tree of the graph, and the total travels back down. That is exact
        after twice the tree's depth in rounds, and every agent gets the same bits under every layout.
        """
        flat = [value.reshape(len(self.hosted), -1) for value in values]
        ends = np.cumsum([part.shape[1] for part in flat])
        buffer = self.buffer(ends[-1])
        own, ghosts = buffer[: len(self.hosted)], buffer[len(self.hosted) :]
        np.concatenate(flat, axis=1, out=own)
        with np.errstate(invalid="ignore", over="ignore"):
            for routes, merges in reversed(self.inward):
                if routes:
                    self.world.exchange(own, routes[0], ghosts, routes[1])
                for parent, child in merges:
                    merge(buffer[parent], buffer[child], out=buffer[parent])
        for sends, receives in self.outward:
            self.world.exchange(own, sends, ghosts, receives)
            if receives:
                own[0] = ghosts[0]
        if traffic:
            traffic.rounds += 2 * len(self.weights.tree)
            traffic.bytes_sent += 2 * (self.agents - 1) * own[0].nbytes
        parts = np.split(own[0].copy(), ends[:-1])
        return [part.reshape(value.shape[1:]) for part, value in zip(parts, values, strict=True)]
