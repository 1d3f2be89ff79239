"""A fixed graph with its mixing weights, checked to connect all agents."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dsgt_mpi.core import options
from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.topology import graphs
from dsgt_mpi.topology.arrows import Arrows, arrows_of
from dsgt_mpi.topology.spectrum import disagreement_modes
from dsgt_mpi.topology.trees import NoPathError, trees_of

DENSE_TABLE = 1_000
"""Up to this many agents, a table of all pairs is small, and much faster to look things up in."""


class Weights:
    changing = False

    def __init__(self, agents: int, arrows: Arrows, waits: Array | None = None) -> None:
        """``waits`` is as in `trees_of`."""
        self.agents, self.arrows, self.waits = agents, arrows, waits
        self.possible = arrows.sender, arrows.receiver
        """Every arrow that can ever carry a message, in the order of `Arrows`."""
        try:
            self.trees = trees_of(agents, arrows.sender, arrows.receiver, waits)
        except NoPathError as error:
            raise InputError(f"{self._unconnected()}: {error}") from None

    def _unconnected(self) -> str:
        return "the graph is not strongly connected" if self.directed else "the graph is disconnected"

    def messages(self, first: int, count: int) -> tuple[Indices, Arrows]:
        """Those of ``count`` rounds from ``first``, and the round of each."""
        rounds = np.arange(first, first + count).repeat(len(self.arrows.sender))
        return rounds, Arrows._make(np.tile(part, count) for part in self.arrows)

    def places(self, sender: Indices, receiver: Indices) -> Indices:
        """Each sender's position among all that its receiver can ever hear."""
        return self._place_table[receiver, sender] - 1

    @cached_property
    def _place_table(self) -> Any:
        sender, receiver = self.possible
        place = np.arange(len(sender)) - receiver.searchsorted(receiver)
        table = sparse.csr_array((place + 1, (receiver, sender)), shape=(self.agents, self.agents))
        return table.toarray() if self.agents <= DENSE_TABLE else table

    def _matrix(self, weights: Array, stochastic_axis: int) -> sparse.csr_array:
        places = self.arrows.receiver, self.arrows.sender
        links = sparse.csr_array((weights, places), shape=(self.agents, self.agents))
        matrix = sparse.csr_array(links + sparse.diags_array(1 - links.sum(axis=stochastic_axis)))
        matrix.sort_indices()
        return matrix

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The paper's W, or push-pull's R. Its rows add up to 1."""
        return self._matrix(self.arrows.pull, 1)

    @cached_property
    def push_matrix(self) -> sparse.csr_array:
        """W again, or push-pull's C. Its columns add up to 1."""
        if np.array_equal(self.arrows.pull, self.arrows.push):
            return self.matrix
        return self._matrix(self.arrows.push, 0)

    @cached_property
    def directed(self) -> bool:
        sender, receiver, *_ = self.arrows
        return not np.array_equal(receiver * self.agents + sender, np.sort(sender * self.agents + receiver))

    @cached_property
    def symmetric(self) -> bool:
        """Whether both ends of every link give it the same weight, in every round."""
        return bool(abs(self.matrix - self.matrix.T).max() < 1e-12)

    @cached_property
    def edges(self) -> graphs.Pairs:
        """As (sender, receiver); a link of an undirected graph stands once."""
        pairs = np.column_stack([self.arrows.receiver, self.arrows.sender])
        return pairs[:, ::-1] if self.directed else pairs[pairs[:, 0] < pairs[:, 1]]

    @cached_property
    def eigenvalues(self) -> NDArray[np.complex128]:
        """Those that govern disagreement: all but the 1, or for a large graph the extremes."""
        return disagreement_modes(self.matrix)

    @cached_property
    def gap(self) -> float:
        """The spectral gap: one round of mixing removes about this share of the slowest disagreement."""
        return float(1 - np.abs(self.eigenvalues).max(initial=0))

    @cached_property
    def digest(self) -> str:
        """Checkpoints store it."""
        return hashlib.sha256(self.edges.astype(np.int64).tobytes() + self.matrix.data.tobytes()).hexdigest()[:16]


def weights_for(given: Any, agents: int | None, seed: int, default_agents: int = 20, equal: bool = False) -> Weights:
    """Of any fixed graph that `graph_for` takes. ``equal`` is as in `arrows_of`."""
    if agents is not None:
        options.whole("agents", agents, 1, graphs.MAX_AGENTS)
    graph = graphs.graph_for(given, agents, seed, default_agents)
    require(agents in (None, graph.agents), f"the graph joins {graph.agents} agents, but there are {agents}")
    weights = Weights(graph.agents, arrows_of(graph, equal))
    if graph.weights is not None:
        weights.matrix = graph.weights
        require(
            graph.weights.diagonal().any() or weights.gap > 1e-12,
            "the weights never mix: values only swap between agents; give some agent weight on itself",
        )
        require(
            graph.agents == 1 or graph.weights.data.max() < 1 - 1e-12,
            "the weights never mix: an agent has a weight of 1",
        )
    return weights
