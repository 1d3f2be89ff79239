"""One rank's view of the agents' network: whom it hosts, whom they talk to, and their consensus."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.base import Channel, Routes, World
from dsgt_mpi.core.arrays import Array, Indices, aligned
from dsgt_mpi.core.errors import require
from dsgt_mpi.topology.trees import Trees
from dsgt_mpi.topology.weights import Weights

Exchange = tuple[Routes, Routes]
"""What this rank sends, and what it receives."""


@dataclass
class Traffic:
    """Messages between agents. They count alike whether or not one rank hosts both ends."""

    rounds: int = 0
    bytes_sent: int = 0


class SumPlan(NamedTuple):
    """This rank's part in a sum along some trees."""

    inward: list[tuple[Exchange | None, list[tuple[int, int]]]]
    """For each level: the exchange between ranks, if any, and the (child, parent) rows to add."""
    outward: list[Exchange]


class Network:
    """A ghost is an agent on another rank that can send to a hosted one.

    A buffer has a row for each hosted agent, and then one for each ghost.
    """

    def __init__(self, weights: Weights, world: World) -> None:
        require(
            weights.agents >= world.size,
            f"there are fewer agents ({weights.agents}) than ranks ({world.size}); start at most one rank per agent",
        )
        self.weights, self.world, self.agents = weights, world, weights.agents
        self.hosted = world.share(self.agents)
        self.host = np.arange(self.agents) * world.size // self.agents

        sender, receiver = weights.possible
        self.ghosts = np.unique(sender[self.hosts(receiver) & ~self.hosts(sender)])
        self.row = np.full(self.agents, -1)
        self.row[np.r_[self.hosted, self.ghosts]] = np.arange(len(self.hosted) + len(self.ghosts))

        self.sends, self.receives = self._exchange(sender, receiver)
        world.join(sorted(self.receives), sorted(self.sends))
        self.channels: dict[int, tuple[Array, Channel]] = {}
        self.usual_plan = self.plan_sums(weights.trees)

    def hosts(self, agents: Indices) -> np.ndarray:
        return (self.hosted.start <= agents) & (agents < self.hosted.stop)

    def _exchange(self, sender: Indices, receiver: Indices) -> Exchange:
        """This rank's part in messages from one agent to another."""
        sends, receives = defaultdict(set), defaultdict(set)
        crossing = self.hosts(sender) != self.hosts(receiver)
        for source, target in zip(sender[crossing].tolist(), receiver[crossing].tolist(), strict=True):
            if source in self.hosted:
                sends[int(self.host[target])].add(int(self.row[source]))
            else:
                receives[int(self.host[source])].add(int(self.row[source]) - len(self.hosted))
        return {r: sorted(rows) for r, rows in sends.items()}, {r: sorted(rows) for r, rows in receives.items()}

    def plan_sums(self, trees: Trees) -> SumPlan:
        plan = SumPlan([], [])
        for level in trees.inward:
            crosses = any(self.host[child] != self.host[parent] for child, parent in level)
            merges = [(self.row[child], self.row[parent]) for child, parent in level if parent in self.hosted]
            plan.inward.append((self._exchange(*np.array(level).T) if crosses else None, merges))

        # Each rank needs the total once, over the first edge that reaches it.
        informed, rank = {0}, self.world.rank
        for level in trees.outward if self.world.size > 1 else []:
            told_by = {int(self.host[to]): int(self.host[by]) for by, to in level if self.host[to] not in informed}
            if told_by:
                informed |= told_by.keys()
                sends = {target: [0] for target, source in told_by.items() if source == rank}
                plan.outward.append((sends, {told_by[rank]: [0]} if rank in told_by else {}))
        return plan

    def buffer(self, width: int) -> Array:
        buffer = aligned(len(self.hosted) + len(self.ghosts), width)
        buffer.fill(0)
        return buffer

    def channel(self, width: int) -> tuple[Array, Channel | None]:
        """A buffer, and the exchange that refreshes its ghost rows from their hosts. One process needs none."""
        if width in self.channels:
            return self.channels[width]
        buffer = self.buffer(width)
        channel = self.world.channel(buffer[: len(self.hosted)], self.sends, buffer[len(self.hosted) :], self.receives)
        if channel:
            self.channels[width] = buffer, channel
        return buffer, channel

    def consensus(
        self, *values: Array, traffic: Traffic | None = None, merge: np.ufunc = np.add, plan: SumPlan | None = None
    ) -> list[Array]:
        """The sum over all agents of each value, whose first axis is the hosted agents.

        Partial sums travel up a spanning tree of the graph, and the total travels back down. That is exact
        after the trees' depths in rounds, and every agent gets the same bits under every layout.
        """
        inward, outward = plan or self.usual_plan
        flat = [value.reshape(len(self.hosted), -1) for value in values]
        ends = np.cumsum([part.shape[1] for part in flat])
        buffer = self.buffer(ends[-1])
        own, ghosts = buffer[: len(self.hosted)], buffer[len(self.hosted) :]
        np.concatenate(flat, axis=1, out=own)
        with np.errstate(invalid="ignore", over="ignore"):
            for exchange, merges in inward:
                if exchange:
                    self.world.exchange(own, exchange[0], ghosts, exchange[1])
                for child, parent in merges:
                    merge(buffer[parent], buffer[child], out=buffer[parent])
        for sends, receives in outward:
            self.world.exchange(own, sends, ghosts, receives)
            if receives:
                own[0] = ghosts[0]
        if traffic:
            traffic.rounds += len(self.weights.trees.inward) + len(self.weights.trees.outward)
            traffic.bytes_sent += 2 * (self.agents - 1) * own[0].nbytes
        parts = np.split(own[0].copy(), ends[:-1])
        return [part.reshape(value.shape[1:]) for part, value in zip(parts, values, strict=True)]
