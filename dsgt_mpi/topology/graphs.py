"""Who talks to whom: named graphs, edge-list files, NetworkX graphs and weight matrices."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dsgt_mpi.core import options
from dsgt_mpi.core.errors import InputError, require

Pairs = NDArray[np.int64]
"""Shape (edges, 2). Repeats and loops are allowed, and mean nothing."""

MAX_AGENTS = 100_000
MAX_EDGES = 5_000_000
AGENT = r"\d{1,9}(\.\d*)?([eE][-+]?0*\d)?"
"""An agent's number, also as `numpy.savetxt` writes it."""
AS_GRAPH = "give edges or an adjacency matrix as networkx.Graph(…)"


class Graph(NamedTuple):
    agents: int
    pairs: Pairs
    directed: bool = False
    """Whether a pair (i, j) means only that i sends to j."""
    weights: sparse.csr_array | None = None
    """The mixing weights, if the user chose them."""


def ring(agents: int, seed: int) -> Pairs:
    return _hops(agents, [1])


def path(agents: int, seed: int) -> Pairs:
    return ring(agents, seed)[:-1]


def star(agents: int, seed: int) -> Pairs:
    return np.column_stack([np.zeros(agents, int), np.arange(agents)])


def grid(agents: int, seed: int) -> Pairs:
    """As square as possible, filled row by row."""
    width, agent = math.ceil(math.sqrt(agents)), np.arange(agents)
    across = agent[agent % width > 0]
    return np.vstack([np.column_stack([across - 1, across]), np.column_stack([agent[:-width], agent[width:]])])


def exponential(agents: int, seed: int) -> Pairs:
    return _hops(agents, [2**power for power in range(agents.bit_length())])


def random(agents: int, seed: int, *, p: float = 0.7) -> Pairs:
    """A ring, plus each other link with probability p."""
    _check_density(p, agents * (agents - 1) // 2)
    rng = np.random.default_rng(seed)
    later = [i + 1 + np.flatnonzero(rng.random(agents - i - 1) < p) for i in range(agents)]
    first = np.repeat(np.arange(agents), [len(ends) for ends in later])
    return np.vstack([ring(agents, seed), np.column_stack([first, np.concatenate(later)])])


def complete(agents: int, seed: int) -> Pairs:
    return random(agents, seed, p=1)


def directed_random(agents: int, seed: int, *, p: float = 0.3) -> Pairs:
    """A directed ring, plus each other arrow with probability p."""
    _check_density(p, agents * (agents - 1))
    rng = np.random.default_rng(seed)
    receivers = [np.flatnonzero(rng.random(agents) < p) for _ in range(agents)]
    senders = np.repeat(np.arange(agents), [len(ends) for ends in receivers])
    return np.vstack([ring(agents, seed), np.column_stack([senders, np.concatenate(receivers)])])


NAMED: dict[str, Callable[..., Pairs]] = {
    **{maker.__name__: maker for maker in (random, ring, path, star, grid, complete, exponential)},
    "directed-ring": ring,
    "directed-random": directed_random,
}


def _hops(agents: int, lengths: list[int]) -> Pairs:
    agent = np.arange(agents)
    return np.vstack([np.column_stack([agent, (agent + length) % agents]) for length in lengths])


def _check_density(p: float, possible: int) -> None:
    require(0 <= p <= 1, f"a random graph's p must be from 0 to 1, not {p}")
    require(
        p * possible <= MAX_EDGES,
        f"this graph has over {MAX_EDGES:,} edges; choose ring, grid, exponential or a smaller p",
    )


def graph_for(given: Any, agents: int | None, seed: int, default_agents: int = 20) -> Graph:
    """From a name, an edge-list file, a NetworkX graph or a weight matrix. All but a name set the size."""
    if isinstance(given, str) and given.partition(":")[0] in NAMED:
        size = agents or default_agents
        return Graph(size, options.build("graph", given, NAMED, size, seed), given.startswith("directed"))
    if isinstance(given, str | os.PathLike):
        graph = _from_file(os.fspath(given))
    elif hasattr(given, "is_directed"):
        graph = _from_networkx(given)
    else:
        graph = _from_matrix(given)
    options.whole("the graph's number of agents", graph.agents, 1, MAX_AGENTS)
    return graph


def _from_networkx(graph: Any) -> Graph:
    """Agents are numbered in the order of the graph's nodes. Edge weights other than 1 are the mixing weights."""
    number = {node: agent for agent, node in enumerate(graph)}
    edges = [(number[u], number[v], weight) for u, v, weight in graph.edges(data="weight", default=1) if u != v]
    pairs = np.array([edge[:2] for edge in edges], int).reshape(-1, 2)
    if all(weight == 1 for _, _, weight in edges):
        return Graph(len(graph), pairs, graph.is_directed())

    unweighted = "for the usual weights, pass graph.edges to networkx.Graph or DiGraph"
    require(not graph.is_directed(), f"a directed graph cannot have edge weights; give a matrix or, {unweighted}")
    values = options.numbers("the graph's edge weights", [edge[2] for edge in edges], (len(edges),))
    one_way = sparse.csr_array((values, (pairs[:, 0], pairs[:, 1])), shape=(len(graph), len(graph)))
    sums = (one_way + one_way.T).sum(axis=1)
    require(
        sums.max() <= 1 + 1e-9,
        f"edge weights are mixing weights, but those of agent {sums.argmax()} add up to {sums.max():.4g}, over 1; "
        f"scale them down or, {unweighted}",
    )
    return _from_matrix(one_way + one_way.T + sparse.diags_array(np.maximum(1 - sums, 0)))


def _from_matrix(given: Any) -> Graph:
    """Entry (i, j) is the weight that i gives to j. The matrix must be doubly stochastic: the paper's Assumption 3."""
    try:
        matrix = sparse.csr_array(given if sparse.issparse(given) else np.asarray(given), dtype=float, copy=True)
    except (TypeError, ValueError):
        raise InputError("graph must be a name, an edge-list file, a NetworkX graph or a weight matrix") from None
    size = matrix.shape[0]
    require(matrix.shape == (size, size), f"the weight matrix must be square, not of shape {matrix.shape}; {AS_GRAPH}")
    matrix.eliminate_zeros()
    matrix.sort_indices()
    require(np.isfinite(matrix.data).all() and (matrix.data > 0).all(), "weights must be finite and not negative")
    for axis, line in enumerate(["column", "row"]):
        sums = matrix.sum(axis=axis)
        worst = np.abs(sums - 1).argmax()
        require(
            abs(sums[worst] - 1) < 1e-9,
            f"the weights are not doubly stochastic: {line} {worst} sums to {sums[worst]:.10g}, not 1; {AS_GRAPH}",
        )
    receivers, senders = matrix.nonzero()
    one_way = (matrix > 0) != (matrix.T > 0)
    return Graph(size, np.column_stack([senders, receivers]), one_way.nnz > 0, matrix)


def _from_file(given: str) -> Graph:
    """One edge a line: two agent numbers, from 0. Comments, and a title or header above the edges, are skipped.

    The graph is directed if its edges are written as ``0 -> 1``, or if ``directed:`` stands before the file's name.
    """
    file = Path(given.removeprefix("directed:"))
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        names = ", ".join([*NAMED, "one-peer-exponential", "random-matching"])
        raise InputError(f"graph {str(file)!r} is not one of {names}, nor a readable edge list ({error})") from None
    pairs, arrows = [], 0
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0]
        cells = re.findall(r"[^\s,;|\"'{}]+", text.replace("->", " "))  # NetworkX ends each line with {}
        agents = [int(float(cell)) for cell in cells if re.fullmatch(AGENT, cell) and float(cell).is_integer()]
        if len(cells) == len(agents) == 2:
            pairs.append(agents)
            arrows += "->" in text
        elif cells and (pairs or not _is_heading(cells, agents)):
            raise InputError(f"{file}, line {number}: expected two agent numbers, found {line.strip()!r}")
    require(pairs, f"{file} lists no edges; write two agent numbers on each line, counting from 0")
    require(arrows in (0, len(pairs)), f"{file} has -> on only some edges; write a two-way link as two arrows")
    require(np.min(pairs) == 0, f"{file} gives agent 0 no edge, so the graph is disconnected; agents count from 0")
    return Graph(int(np.max(pairs)) + 1, np.array(pairs), arrows > 0 or given.startswith("directed:"))


def _is_heading(cells: list[str], agents: list[int]) -> bool:
    """A line that starts with a word, and is not an edge with one end damaged."""
    return bool(re.search(r"[^\W\d]", cells[0])) and not (agents and len(cells) == 2)
