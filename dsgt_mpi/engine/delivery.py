"""How a cohort's messages get to the neighbours: which arrive, what the links remember, and what it all costs."""

from functools import cached_property

import numpy as np
from scipy import special

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, Indices, zeros
from dsgt_mpi.core.stateful import State, Stateful
from dsgt_mpi.engine.imperfect import ARRIVED, BYTES, DUE, QUANTILE_BITS, Links, Timetable
from dsgt_mpi.engine.mixing import Mixing, mix
from dsgt_mpi.engine.outline import MEAN, MIX
from dsgt_mpi.engine.protocol import Protocol
from dsgt_mpi.engine.receiving import count, receive
from dsgt_mpi.engine.sending import send
from dsgt_mpi.topology import chance

TIMETABLE_FATES = 2**21
"""A timetable covers so few rounds that it has at most about this many (message, lane) pairs, and stays in cache."""


class Delivery(Stateful):
    def __init__(self, protocol: Protocol, network: Network, lanes: range, precision: Array) -> None:
        """``precision`` (d, lane) is as in `Links`, and may change in place."""
        self.protocol, self.lanes = protocol, lanes
        faults, agents, messages = protocol.faults, len(network.hosted), len(protocol.outline.kinds)
        dim, places = len(precision), protocol.places
        self.mixing = Mixing.of(network)
        self.incoming = int(network.hosts(protocol.weights.arrows.receiver).sum())
        """The arrows that end at a hosted agent."""
        self.tallies = np.zeros((agents, 3, len(lanes)))
        """The first agent's holds all that this rank has counted. Their sum over all agents is the total."""
        self._planned: tuple[tuple[int, int], Timetable, tuple[Indices, ...]] | None = None
        """The latest timetable. On a fixed graph, only its fates differ from one chunk to the next."""
        quantiles = 2**QUANTILE_BITS if faults.noise else 0
        self.links = Links(
            period=faults.period,
            bits=faults.bits,
            noise=faults.noise,
            quantiles=special.ndtri((np.arange(quantiles) + 0.5) / max(quantiles, 1)),
            size=float(faults.size(dim)),
            hears_itself=protocol.robust and protocol.outline.algorithm.two_way,
            agent_keys=chance.key(faults.seed, "message", np.r_[network.hosted, network.ghosts]),
            lane_keys=chance.key(faults.seed, "replication", lanes),
            precision=precision,
            public=zeros(agents, messages if protocol.public_copies else 0, dim, len(lanes)),
            owed=zeros(agents, messages, places if protocol.running_sums else 0, dim, len(lanes)),
            heard_at=zeros(agents, messages, places if protocol.catches_up else 0, len(lanes)),
            tally=self.tallies[0],
        )

    def state(self) -> State:
        links = self.links
        return {"tally": self.tallies, "public": links.public, "owed": links.owed, "heard_at": links.heard_at}

    def restart(self, common: Array, alpha: float, k: int) -> None:
        """The algorithm starts anew in round k, near a point (agent, d, lane) that all agents know."""
        self.links.owed[...] = 0
        self.links.heard_at[...] = k - 1
        if self.protocol.public_copies:
            self.links.public[...] = np.stack(self.protocol.outline.first_messages(common, alpha), axis=1)

    def count_perfect(self, network: Network, kind: int, rounds: int) -> None:
        """A server hears from every agent, and answers each."""
        vectors = 2 * len(network.hosted) if kind == MEAN else self.incoming
        for row, each in [(DUE, 1), (ARRIVED, 1), (BYTES, 8 * len(self.links.precision))]:
            self.links.tally[row] += rounds * vectors * each

    @cached_property
    def rounds_at_once(self) -> int:
        """The same on every rank."""
        weights = self.protocol.weights
        messages = len(weights.messages(0, 1)[0]) if weights.changing else len(weights.arrows.sender)
        return max(TIMETABLE_FATES // (max(messages, 1) * max(len(self.lanes), 8)), 1) * self.links.period

    def timetable(self, network: Network, first: int, length: int) -> Timetable:
        faults, pattern = self.protocol.faults, (length, first % self.links.period)
        if self.protocol.weights.changing or self._planned is None or self._planned[0] != pattern:
            self._planned = pattern, *self._plan_messages(network, first, length)
        _, timetable, (turn, sender, receiver) = self._planned
        sent, arrived = faults.fates(first + turn, sender, receiver, self.lanes)
        if self.links.hears_itself and faults.loses:  # an exchange counts only if both of its messages arrive
            arrived = arrived & faults.fates(first + turn, receiver, sender, self.lanes).arrived
        return timetable._replace(first_round=first, sent=sent, arrived=arrived)

    def _plan_messages(self, network: Network, first: int, length: int) -> tuple[Timetable, tuple[Indices, ...]]:
        """A timetable that still lacks the fates; and each message's round from the first, sender and receiver."""
        protocol, faults, hosted = self.protocol, self.protocol.faults, network.hosted
        rounds, arrows = protocol.weights.messages(first, length)
        if network.world.size > 1 or faults.period > 1:
            ours = network.hosts(arrows.sender) | network.hosts(arrows.receiver)
            kept = np.flatnonzero(ours & (rounds % faults.period == 0))
            rounds, arrows = rounds[kept], arrows.take(kept)
        (sender, receiver, pull, push), turn = arrows, rounds - first

        inboxes = np.arange(length)[:, None] * network.agents + np.arange(hosted.start, hosted.stop + 1)
        unknown = np.empty((0, 0), bool)
        timetable = Timetable(
            first_round=first,
            starts=turn.searchsorted(np.arange(length + 1)),
            inboxes=(turn * network.agents + receiver).searchsorted(inboxes),
            sender=network.row[sender],
            place=protocol.weights.places(sender, receiver) if protocol.places else np.zeros_like(sender),
            weights=np.array([pull, protocol.sharing * push]) * (faults.damping if protocol.robust else 1),
            sent=unknown,
            arrived=unknown,
        )
        return timetable, (turn, sender, receiver)

    def pass_on(self, network: Network, timetable: Timetable | None, k: int, m: int, kind: int, values: Array) -> Array:
        """Round k's message number m, in an exchange of its own. Only imperfect links count it."""
        if kind == MEAN or timetable is None:
            return self._over_perfect_links(network, kind, values)
        count(self.links, timetable, k - timetable.first_round, 1)
        return self._over_imperfect_links(network, self.links, timetable, k, m, kind, values)

    def mix_exactly(self, network: Network, k: int, values: Array) -> Array:
        """Values (agent, …, lane) after round k's mixing, spared from quantising and noise, and not counted."""
        kinds = self.protocol.outline.kinds
        if self.protocol.perfect:
            return self._over_perfect_links(network, MEAN if set(kinds) == {MEAN} else MIX, values)
        spared = self.links._replace(bits=0, noise=0.0)
        flat = values.reshape(len(values), -1, values.shape[-1])
        mixed = self._over_imperfect_links(network, spared, self.timetable(network, k, 1), k, 0, MIX, flat)
        return mixed.reshape(values.shape)

    def _over_perfect_links(self, network: Network, kind: int, values: Array) -> Array:
        rows, out = values.reshape(len(values), -1), np.empty(values.shape)
        if network.world.size > 1 and kind == MEAN:
            out[...] = network.consensus(values)[0] / network.agents
            return out
        if network.world.size > 1:
            buffer, channel = network.channel(rows.shape[1])
            buffer[: len(rows)], rows = rows, buffer
            assert channel is not None
            channel.exchange()
        mix(self.mixing, kind, rows, 0, out.reshape(len(out), -1))
        return out

    def _over_imperfect_links(
        self, network: Network, links: Links, timetable: Timetable, k: int, m: int, kind: int, values: Array
    ) -> Array:
        flat, channel = network.channel(values[0].size)
        buffer = flat.reshape(len(flat), 1, *values.shape[1:])
        out, noisy, spare = np.empty(values.shape), np.empty(buffer.shape), np.empty(buffer[:, 0, 0].shape)
        if k % links.period == 0:
            if links is self.links and self.protocol.faults.compressing:
                buffer[: len(values), 0] = self._compressed(k, m, values)
            else:
                send(links, k, m, values, buffer, 0, spare)
            if channel:
                channel.exchange()
        t, kind = k - timetable.first_round, self.protocol.treated_as(kind)
        receive(links, timetable, t, m, kind, values, buffer, 0, out, noisy, spare)
        return out

    def _compressed(self, k: int, m: int, values: Array) -> Array:
        """By a user's link model. As with `Link.bits`, a robust protocol compresses the change to its public copy."""
        links, faults = self.links, self.protocol.faults
        agents, entries = links.agent_keys[: len(values), None, None], np.arange(values.shape[1])[:, None]
        uniform = chance.uniform(chance.key(faults.seed, "compress", k, m, agents, entries, self.lanes))
        known = links.public[:, m] if links.public.size else np.zeros_like(values)
        known += faults.compressing[0].compress((values - known) * links.precision, uniform) / links.precision
        return known
