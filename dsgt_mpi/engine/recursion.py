"""An algorithm at work on this rank's agents: its state, and the call that advances it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dsgt_mpi.algorithms.base import Variables
from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array, aligned
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.core.stateful import State, Stateful, part, under
from dsgt_mpi.engine import loop
from dsgt_mpi.engine.delivery import Delivery
from dsgt_mpi.engine.imperfect import Timetable
from dsgt_mpi.engine.outline import MEAN, MIX, SHARE, checked
from dsgt_mpi.engine.preconditioning import Preconditioner, precondition
from dsgt_mpi.engine.program import Program
from dsgt_mpi.engine.protocol import Protocol
from dsgt_mpi.problems.base import Feed, Samples
from dsgt_mpi.problems.derivatives import Loss

NO_LOSS = Loss(0, 0.0, 0.0), np.empty((0, 0, 0, 0)), np.empty((0, 0, 0))
"""Stands in for a compiled loss and its samples, where the gradients come from Python."""


class Piece(NamedTuple):
    """Some rounds that run in one go."""

    first_round: int
    steps: Array
    first_sample: int
    samples: Samples
    timetable: Timetable | None
    """None over perfect links."""
    path: Array
    """The old iterates, and room for those of each round."""


@dataclass
class Round:
    """The `Neighbours` of an algorithm that runs in NumPy."""

    delivery: Delivery
    network: Network
    timetable: Timetable | None
    round: int
    kinds: list[int] = field(default_factory=list)
    """Of the messages so far."""

    def _pass_on(self, kind: int, values: Array) -> Array:
        outline, number = self.delivery.protocol.outline, len(self.kinds)
        if number == len(outline.kinds):
            raise InputError(
                f"{type(outline.algorithm).__name__} sends more messages in round {self.round} than in round 0; "
                "let it talk in round 0, as with `round % period == 0`"
            )
        self.kinds.append(kind)
        values = np.require(values, float, ["C", "W"])
        return self.delivery.pass_on(self.network, self.timetable, self.round, number, kind, values)

    def mix(self, values: Array) -> Array:
        return self._pass_on(MIX, values)

    def share(self, values: Array) -> Array:
        return self._pass_on(SHARE, values)

    def mean(self, values: Array) -> Array:
        return self._pass_on(MEAN, values)


class Recursion(Stateful):
    """Arrays have the shape (hosted agent, d, lane). ``gradient`` is the one at x, which the next round will use."""

    def __init__(self, protocol: Protocol, network: Network, feed: Feed, start: Array, preconditioned: bool) -> None:
        self.protocol, self.algorithm, self.feed = protocol, protocol.outline.algorithm, feed
        lanes, batch_size = feed.share.lanes, feed.share.batch_size
        agents, dim = len(network.hosted), len(start)
        self.shape = agents, dim, len(lanes)
        self.preconditioner = Preconditioner(
            aligned(int(preconditioned), dim, dim, len(lanes)),
            np.zeros(self.shape),
            np.ones((dim, len(lanes))),
            np.full(len(lanes), np.inf),
        )
        self.preconditioner.matrix.fill(0)
        self.delivery = Delivery(protocol, network, lanes, self.preconditioner.precision)
        self.talking_rounds = np.zeros(len(lanes))

        needs_all_ranks = MEAN in protocol.outline.kinds and network.world.size > 1  # for a sum along the trees
        self.program = None if needs_all_ranks else protocol.program
        self.g_slot = 2 * len(protocol.outline.names) if self.program else 0
        table = aligned(self.g_slot + 1 + 2 * len(protocol.outline.kinds), *self.shape)
        gradient = aligned(1, *self.shape) if preconditioned else table[self.g_slot : self.g_slot + 1]
        table[...] = gradient[...] = 0
        self.gradient = gradient[0]
        self.memory = loop.Memory(
            table,
            gradient,
            gradient if batch_size == 1 else aligned(batch_size, *self.shape),
            aligned(batch_size, agents, len(lanes)),
            aligned(agents + len(network.ghosts), len(lanes)),
        )
        self.variables: Variables = {}
        self.start(np.broadcast_to(start[:, None], self.shape), 0.0)

    @property
    def x(self) -> Array:
        return self.variables["x"]

    def start(self, x: Array, alpha: float) -> None:
        """Start the algorithm, or start it anew, at x."""
        variables = self.algorithm.start(x.copy(), self.preconditioner.centre.copy(), alpha)
        self.variables = checked(f"{type(self.algorithm).__name__}.start", variables, self.shape)

    def state(self) -> State:
        own = {"gradient": self.gradient, "rounds.shared": self.talking_rounds}
        if self.preconditioner.matrix.size:
            matrix, centre, precision, reach = self.preconditioner
            own |= {"preconditioner.shared": matrix[0], "centre": centre}
            own |= {"precision.shared": precision, "reach.shared": reach}
        return own | under("algorithm", self.variables) | under("links", self.delivery.state())

    def restore(self, state: State) -> None:
        self.variables = {name: values.copy() for name, values in part("algorithm", state).items()}
        super().restore(state)

    def advance(
        self,
        network: Network,
        samples: Samples,
        first_sample: int,
        first_round: int,
        steps: Array,
        record: loop.Record = loop.NO_RECORD,
    ) -> Array:
        """One round for each step size. Returns the iterates as (1 + round, agent, d, lane), the old one first.

        Only a compiled algorithm on a compiled loss can fill a ``record``.
        """
        path, size = aligned(len(steps) + 1, *self.shape), self.feed.share.batch_size
        path[0] = self.x
        at_once = len(steps) if self.protocol.perfect else self.delivery.rounds_at_once
        for start in range(0, len(steps), at_once):
            stop, k = min(start + at_once, len(steps)), first_round + start
            piece = Piece(
                first_round=k,
                steps=steps[start:stop],
                first_sample=first_sample + start * size,
                samples=tuple(values[start * size : stop * size] for values in samples),
                timetable=None if self.protocol.perfect else self.delivery.timetable(network, k, stop - start),
                path=path[start : stop + 1],
            )
            if self.program:
                rest = record._replace(changes=record.changes[start:], curvatures=record.curvatures[start * size :])
                self._run_compiled(network, piece, self.program, rest)
            else:
                self._run_in_numpy(network, piece)
        return path

    def _run_in_numpy(self, network: Network, piece: Piece) -> None:
        _, gradient, batch, _, spare = self.memory
        evaluate = self.feed.in_loop(piece.samples, piece.path, piece.first_sample, batch, network.world)
        sent, talking_rounds = Counter[int](), 0
        for t, alpha in enumerate(piece.steps.tolist()):
            g = self.gradient.copy()  # the algorithm may keep it
            if self.preconditioner.matrix.size:
                precondition(self.preconditioner, alpha, gradient, g, spare[0])
            neighbours = Round(self.delivery, network, piece.timetable, piece.first_round + t)
            self.variables = self.algorithm.step(self.variables, g, alpha, neighbours)
            sent.update(neighbours.kinds)
            if neighbours.kinds and neighbours.round % self.protocol.period == 0:
                talking_rounds += 1
            piece.path[t + 1] = self.x
            evaluate(t)
            if len(batch) > 1:
                batch.mean(axis=0, out=self.gradient)
        self._count(network, piece, sent, talking_rounds)

    def _run_compiled(self, network: Network, piece: Piece, program: Program, record: loop.Record) -> None:
        table, names, kinds = self.memory.table, self.protocol.outline.names, self.protocol.outline.kinds
        for slot, name in enumerate(names):
            table[slot] = self.variables[name]
        if self.feed.loss:
            features, responses = piece.samples
            chunk = loop.Chunk(piece.steps, self.feed.loss, features, responses, 0, piece.path, record)
        else:
            evaluate = self.feed.in_loop(
                piece.samples, piece.path, piece.first_sample, self.memory.batch, network.world
            )
            chunk = loop.Chunk(piece.steps, *NO_LOSS, id(evaluate), piece.path, record)

        buffer, channel = network.channel(len(kinds) * table[0, 0].size)
        exchange = id(channel.exchange) if channel else 0
        common = program, self.preconditioner, self.memory, chunk
        if piece.timetable is None:
            loop.over_perfect_links(*common, self.delivery.mixing, buffer, exchange)
        else:
            treated = np.array([self.protocol.treated_as(kind) for kind in kinds])
            buffer = buffer.reshape(len(buffer), len(kinds), *self.shape[1:])
            noisy = aligned(*buffer.shape)
            loop.over_imperfect_links(*common, self.delivery.links, piece.timetable, treated, buffer, noisy, exchange)
        newest = len(names) * (len(piece.steps) % 2)
        self.variables = {name: table[newest + slot] for slot, name in enumerate(names)}

        rounds = range(piece.first_round, piece.first_round + len(piece.steps))
        talking_rounds = len(rounds[-rounds.start % self.protocol.period :: self.protocol.period]) if kinds else 0
        self._count(network, piece, {kind: kinds.count(kind) * len(rounds) for kind in kinds}, talking_rounds)

    def _count(self, network: Network, piece: Piece, sent: dict[int, int], talking_rounds: int) -> None:
        """``sent`` has the number of exchanges of each kind. Imperfect links have counted theirs."""
        self.talking_rounds += talking_rounds
        for kind, exchanges in sent.items():
            if piece.timetable is None or kind == MEAN:
                self.delivery.count_perfect(network, kind, exchanges)
