"""Mixing weights on a graph, checked against the paper's Assumption 3."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dsgt_mpi.core import options
from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.topology import graphs

MAX_AGENTS = 100_000
AS_GRAPH = "give edges or an adjacency matrix as networkx.Graph(…)"
DENSE_AGENTS = 1_000
"""Up to this size the whole spectrum is computed; above it, only the two ends."""


class Weights:
    """A doubly stochastic matrix on a connected, undirected graph."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        matrix.eliminate_zeros()
        matrix.sort_indices()
        self.matrix = matrix
        self.agents: int = matrix.shape[0]
        require(np.isfinite(matrix.data).all() and (matrix.data > 0).all(), "weights must be finite and not negative")
        for axis, line in enumerate(["column", "row"]):
            sums = matrix.sum(axis=axis)
            worst = np.abs(sums - 1).argmax()
            require(
                abs(sums[worst] - 1) < 1e-9,
                f"the weights are not doubly stochastic: {line} {worst} sums to {sums[worst]:.10g}, not 1; {AS_GRAPH}",
            )
        one_way = ((matrix > 0) > (matrix.T > 0)).tocoo()
        if one_way.nnz:
            raise InputError(
                f"the graph is directed: agent {one_way.row[0]} weighs agent {one_way.col[0]}, but not the reverse"
            )
        self.tree = self._spanning_tree()
        require(
            matrix.diagonal().any() or self.gap > 1e-12,
            "the weights never mix: values only swap between agents; give some agent weight on itself",
        )
        require(matrix.nnz == 1 or matrix.data.max() < 1 - 1e-12, "the weights never mix: an agent has a weight of 1")

    def neighbours(self, agent: int) -> NDArray[np.int64]:
        """Includes the agent itself, where it has weight."""
        return self.matrix.indices[self.matrix.indptr[agent] : self.matrix.indptr[agent + 1]]

    def _spanning_tree(self) -> list[list[tuple[int, int]]]:
        """The (parent, child) edges at each distance from agent 0."""
        reached = np.arange(self.agents) == 0
        levels, frontier = [], [0]
        while frontier:
            level = []
            for parent in frontier:
                near = self.neighbours(parent)
                level += [(parent, int(child)) for child in near[~reached[near]]]
                reached[near] = True
            levels.append(level)
            frontier = [child for _, child in level]
        require(reached.all(), f"the graph is disconnected: no path joins agent 0 and agent {reached.argmin()}")
        return levels[:-1]

    @cached_property
    def edges(self) -> graphs.Pairs:
        return np.column_stack(sparse.triu(self.matrix, 1).nonzero())

    @cached_property
    def eigenvalues(self) -> NDArray[np.complex128]:
        """Those that govern disagreement: all but the 1, or for a large graph the two extremes."""
        symmetric = abs(self.matrix - self.matrix.T).max() < 1e-12
        if self.agents <= DENSE_AGENTS:
            values = (np.linalg.eigvalsh if symmetric else np.linalg.eigvals)(self.matrix.toarray())
        else:
            require(symmetric, f"weights on more than {DENSE_AGENTS:,} agents must be symmetric")
            values = self._spectrum_ends()
        return np.sort_complex(values)[:-1]

    def _spectrum_ends(self) -> NDArray[np.float64]:
        from scipy.sparse.linalg import eigsh

        common = {"v0": np.random.default_rng(0).random(self.agents), "return_eigenvectors": False}
        if len(self.tree) < 30:
            return np.array([1, *np.sort(eigsh(self.matrix, 3, which="BE", tol=1e-6, **common))[:2]])
        # On long thin graphs the top eigenvalues crowd together, but factorising is cheap.
        top = eigsh(self.matrix.tocsc(), 2, sigma=1 + 1e-9, tol=1e-6, **common)
        return np.concatenate([top, eigsh(self.matrix, 1, which="SA", tol=1e-3, **common)])

    @cached_property
    def gap(self) -> float:
        """The spectral gap: one round of mixing removes at least this share of any disagreement."""
        return float(1 - np.abs(self.eigenvalues).max(initial=0))

    @cached_property
    def stable_step(self) -> float:
        """The largest step × curvature s at which every root of (z − λ)² + s (z − 1) is inside the unit circle.

        For real eigenvalues that is (1 + λ)²/2 at the smallest.
        """
        values, low, high = self.eigenvalues, 0.0, 2.0
        for _ in range(40):
            s = (low + high) / 2
            spread = np.sqrt(s * (s / 4 + 1 - values))
            stable = (np.abs([values - s / 2 + spread, values - s / 2 - spread]) < 1 + 1e-12).all()
            low, high = (s, high) if stable else (low, s)
        return low

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.edges.astype(np.int64).tobytes() + self.matrix.data.tobytes()).hexdigest()[:16]


def metropolis(pairs: graphs.Pairs, agents: int) -> Weights:
    """Equation (55)."""
    i, j = pairs[pairs[:, 0] != pairs[:, 1]].T
    i, j = sparse.csr_array((np.ones(2 * len(i)), (np.r_[i, j], np.r_[j, i])), shape=(agents, agents)).nonzero()
    degree = np.bincount(i, minlength=agents)
    links = sparse.csr_array((1 / (1 + np.maximum(degree[i], degree[j])), (i, j)), shape=(agents, agents))
    return Weights(sparse.csr_array(links + sparse.diags_array(1 - links.sum(axis=1))))


def weights_for(graph: Any, agents: int | None, seed: int, default_agents: int = 20) -> Weights:
    """Weights from a graph's name, an edge-list file, a NetworkX graph or a matrix. All but a name set the size."""
    if agents is not None:
        options.whole("agents", agents, 1, MAX_AGENTS)
    if graphs.is_named(graph):
        agents = agents or default_agents
        return metropolis(graphs.named(graph, agents, seed), agents)
    if isinstance(graph, str | os.PathLike):
        pairs = graphs.from_file(Path(graph))
        require(pairs.min() == 0, f"{graph} gives agent 0 no edge, so the graph is disconnected; agents count from 0")
        size = int(pairs.max()) + 1
    elif hasattr(graph, "is_directed"):
        pairs, size = graphs.from_networkx(graph), len(graph)
    else:
        try:
            matrix = sparse.csr_array(graph if sparse.issparse(graph) else np.asarray(graph), dtype=float, copy=True)
        except (TypeError, ValueError):
            raise InputError("graph must be a name, an edge-list file, a NetworkX graph or a weight matrix") from None
        pairs, size = None, matrix.shape[0]
        require(
            matrix.shape == (size, size), f"the weight matrix must be square, not of shape {matrix.shape}; {AS_GRAPH}"
        )
    options.whole("the graph's number of agents", size, 1, MAX_AGENTS)
    require(agents in (None, size), f"the graph joins {size} agents, but there are {agents}")
    return Weights(matrix) if pairs is None else metropolis(pairs, size)
