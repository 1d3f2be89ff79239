"""Graphs that change in every round."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from dsgt_mpi.core import options, plugins
from dsgt_mpi.core.arrays import Indices
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.topology import chance, graphs
from dsgt_mpi.topology.arrows import Arrows, arrows_of, joined
from dsgt_mpi.topology.graphs import Graph
from dsgt_mpi.topology.weights import Weights, weights_for

MAX_AGENTS_ANY_PAIR = 1_000
"""Where any two agents may meet, the ranks' communicator and the links' memory grow with their square."""
SURVEYED_ROUNDS = 1_000
"""A graph that does not repeat must connect all agents within this many rounds."""
REMEMBERED_MESSAGES = 10**6
"""Of a function's rounds, about this many messages are kept, since every block of replications asks for them."""

Timetable = Callable[[int, int], tuple[Indices, Arrows]]
"""As `Weights.messages`."""


class Changing(Weights):
    """Its arrows and matrices are the means over a period, or over the first rounds if it has none."""

    changing = True

    def __init__(self, agents: int, timetable: Timetable, period: int | None) -> None:
        self.timetable, self.surveyed = timetable, period or SURVEYED_ROUNDS
        if period is None:
            options.whole("the number of agents, where any two may meet,", agents, 1, MAX_AGENTS_ANY_PAIR)
        self.survey = timetable(0, self.surveyed)
        sender, receiver, pull, push = self.survey[1]
        codes, which, uses = np.unique(receiver * agents + sender, return_inverse=True, return_counts=True)
        means = (np.bincount(which, weights) / self.surveyed for weights in (pull, push))
        super().__init__(agents, Arrows(codes % agents, codes // agents, *means), waits=self.surveyed / uses)
        if period is None:
            receiver, sender = np.nonzero(~np.eye(agents, dtype=bool))
            self.possible = sender, receiver

    def _unconnected(self) -> str:
        return f"the graphs of {self.surveyed:,} rounds together are not connected"

    def messages(self, first: int, count: int) -> tuple[Indices, Arrows]:
        return self.timetable(first, count)

    @cached_property
    def symmetric(self) -> bool:
        rounds, (sender, receiver, pull, _) = self.survey
        back = np.lexsort((receiver, sender, rounds))
        return bool(
            (sender[back] == receiver).all() and (receiver[back] == sender).all() and (pull[back] == pull).all()
        )

    @cached_property
    def digest(self) -> str:
        rounds, arrows = self.survey
        return hashlib.sha256(b"".join(part.tobytes() for part in (rounds, *arrows))).hexdigest()[:16]


def in_turn(turns: Sequence[Graph], equal: bool) -> Changing:
    agents = max(graph.agents for graph in turns)
    rounds = [arrows_of(graph._replace(agents=agents), equal) for graph in turns]
    return Changing(agents, _timetable(lambda k: rounds[k % len(rounds)]), period=len(rounds))


def one_peer_exponential(agents: int, seed: int) -> Changing:
    """In turn, each agent sends to the one that is 1, 2, 4, … places ahead."""
    agent, hops = np.arange(agents), 2 ** np.arange(max((agents - 1).bit_length(), 1))
    return in_turn([Graph(agents, np.column_stack([agent, (agent + hop) % agents]), True) for hop in hops], True)


def random_matching(agents: int, seed: int) -> Changing:
    """In each round the agents pair off at random. If their number is odd, one is left out."""

    def timetable(first: int, count: int) -> tuple[Indices, Arrows]:
        rounds = np.arange(first, first + count)
        order = chance.key(seed, "matching", rounds[:, None], np.arange(agents)).argsort(axis=1)
        left, right = order[:, : agents - 1 : 2], order[:, 1::2]
        partner = np.full((count, agents), -1)
        np.put_along_axis(partner, left, right, axis=1)
        np.put_along_axis(partner, right, left, axis=1)
        turn, receiver = np.nonzero(partner >= 0)
        half = np.full(len(turn), 0.5)
        return rounds[turn], Arrows(partner[turn, receiver], receiver, half, half)

    return Changing(agents, timetable, period=None)


NAMED = {"one-peer-exponential": one_peer_exponential, "random-matching": random_matching}


def of_function(function: Callable[[int], Any], agents: int | None, seed: int, default: int, equal: bool) -> Changing:
    lock = threading.Lock()  # users' functions are called from one thread at a time

    def graph_in(k: int) -> Graph:
        try:
            with lock:
                return _numbered(function(k), agents, seed, default)
        except InputError as error:
            raise InputError(f"the graph of round {k}: {error}") from None

    size = agents or graph_in(0).agents

    def arrows_in(k: int) -> Arrows:
        graph = graph_in(k)
        require(graph.agents <= size, f"the graph of round {k} has {graph.agents} agents, but there are {size}")
        return arrows_of(graph._replace(agents=size), equal)

    for k in range(10):
        require(
            all(map(np.array_equal, arrows_in(k), arrows_in(k))),
            f"the graph's function gave two different graphs for round {k}; seed its random numbers with the round",
        )
    remembered = lru_cache(REMEMBERED_MESSAGES // max(len(arrows_in(0).sender), 100))(arrows_in)
    return Changing(size, _timetable(remembered), period=None)


def _timetable(arrows_in: Callable[[int], Arrows]) -> Timetable:
    def timetable(first: int, count: int) -> tuple[Indices, Arrows]:
        turn, arrows = joined([arrows_in(k) for k in range(first, first + count)])
        return first + turn, arrows

    return timetable


def _numbered(given: Any, agents: int | None, seed: int, default_agents: int) -> Graph:
    """One round's graph. An agent must keep its number between rounds, so NetworkX nodes are the numbers."""
    if not hasattr(given, "is_directed"):
        return graphs.graph_for(given, agents, seed, default_agents)
    nodes = [options.whole("a node of a changing graph", node, 0, graphs.MAX_AGENTS - 1) for node in given]
    ordered = type(given)()
    ordered.add_nodes_from(range(max(nodes, default=0) + 1))
    ordered.add_edges_from(given.edges(data=True))
    return graphs.graph_for(ordered, agents, seed)


def _is_list_of_graphs(given: Any) -> bool:
    """And not a matrix, written as a list of rows."""
    if not isinstance(given, list | tuple) or not given:
        return False
    first = given[0]
    return not isinstance(first, list | tuple | np.ndarray) or np.ndim(first) == 2


def topology_for(given: Any, agents: int | None, seed: int, default_agents: int, equal: bool = False) -> Weights:
    """A fixed graph, as in `weights_for`; or a changing one, from a name, a list or a function of the round."""
    if agents is not None:
        options.whole("agents", agents, 1, graphs.MAX_AGENTS)
    if plugins.is_in_file(given):
        given = plugins.from_file("graph", given)
    if isinstance(given, str) and given.partition(":")[0] in NAMED:
        return options.build("graph", given, NAMED, agents or default_agents, seed)
    if callable(given):
        return of_function(given, agents, seed, default_agents, equal)
    if not _is_list_of_graphs(given):
        return weights_for(given, agents, seed, default_agents, equal)
    weights = in_turn([_numbered(each, agents, seed, default_agents) for each in given], equal)
    require(agents in (None, weights.agents), f"the graphs join {weights.agents} agents, but there are {agents}")
    return weights
