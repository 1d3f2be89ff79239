"""The spanning trees along which sums travel: against none of the graph's arrows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dsgt_mpi.core.arrays import Array, Indices

Level = list[tuple[int, int]]
"""Messages that can travel at once, as (sender, receiver)."""


class Trees(NamedTuple):
    """Partial sums travel ``inward`` to agent 0, and the total ``outward`` from it, one level after another."""

    inward: list[Level]
    outward: list[Level]


class NoPathError(Exception):
    def __init__(self, sender: int, receiver: int) -> None:
        super().__init__(f"no path leads from agent {sender} to agent {receiver}")


def trees_of(agents: int, sender: Indices, receiver: Indices, waits: Array | None = None) -> Trees:
    """Of shortest paths. ``waits`` has the rounds that each arrow makes a message wait, if that is not always 1."""
    lengths = np.ones(len(sender)) if waits is None else waits
    sends = sparse.csr_array((lengths, (sender, receiver)), shape=(agents, agents))
    hears = sparse.csr_array(sends.T)
    if waits is not None:
        sends, hears = _shortest_paths(sends), _shortest_paths(hears)
    outward, unreached = _levels(sends)
    if unreached:
        raise NoPathError(0, unreached)
    backward, unreached = _levels(hears)
    if unreached:
        raise NoPathError(unreached, 0)
    return Trees([[(child, parent) for parent, child in level] for level in reversed(backward)], outward)


def _shortest_paths(lengths: sparse.csr_array) -> sparse.csr_array:
    from scipy.sparse import csgraph

    parent = csgraph.dijkstra(lengths, indices=0, return_predecessors=True)[1]
    child = np.flatnonzero(parent >= 0)
    return sparse.csr_array((np.ones(len(child)), (parent[child], child)), shape=lengths.shape)


def _levels(links: sparse.csr_array) -> tuple[list[Level], int]:
    """The (parent, child) pairs at each distance from agent 0, and an agent that is never reached, or else 0."""
    links.sort_indices()
    reached = np.arange(links.shape[0]) == 0
    levels, frontier = [], [0]
    while frontier:
        level = []
        for parent in frontier:
            near = links.indices[links.indptr[parent] : links.indptr[parent + 1]]
            level += [(parent, int(child)) for child in near[~reached[near]]]
            reached[near] = True
        levels.append(level)
        frontier = [child for _, child in level]
    return levels[:-1], int(reached.argmin())
