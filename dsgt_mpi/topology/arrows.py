"""A graph as its messages in one round, each with its mixing weights."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.topology.graphs import Graph


class Arrows(NamedTuple):
    """One entry for each message, in the order of receivers and then of senders. The rest of a weight stays home."""

    sender: Indices
    receiver: Indices
    pull: Array
    """The weight that the receiver gives to the message, when it takes an average."""
    push: Array
    """The share of its value that the sender gives away, when a sum must be kept."""

    def take(self, positions: Indices) -> "Arrows":
        return Arrows._make(part[positions] for part in self)


def arrows_of(graph: Graph, equal: bool = False) -> Arrows:
    """With the user's weights, if any; else Metropolis weights, equation (55), or on a directed graph equal ones.

    Under ``equal`` weights an agent treats itself and those that it hears alike, and so too those that it sends to.
    """
    pairs = graph.pairs if graph.directed else np.vstack([graph.pairs, graph.pairs[:, ::-1]])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int64)
    codes = np.sort(pairs[:, 1] * graph.agents + pairs[:, 0])
    receiver, sender = np.divmod(codes[np.diff(codes, prepend=-1) > 0], graph.agents)  # far faster than np.unique
    if graph.weights is not None:
        chosen = graph.weights[receiver, sender] if len(sender) else np.empty(0)
        return Arrows(sender, receiver, chosen, chosen)
    heard, told = np.bincount(receiver, minlength=graph.agents), np.bincount(sender, minlength=graph.agents)
    if equal or graph.directed:
        return Arrows(sender, receiver, 1 / (1 + heard[receiver]), 1 / (1 + told[sender]))
    metropolis = 1 / (1 + np.maximum(heard[receiver], heard[sender]))
    return Arrows(sender, receiver, metropolis, metropolis)


def joined(rounds: list[Arrows]) -> tuple[Indices, Arrows]:
    """The messages of several rounds, and the position in the list of each one's round."""
    turn = np.repeat(np.arange(len(rounds)), [len(arrows.sender) for arrows in rounds])
    return turn, Arrows._make(map(np.concatenate, zip(*rounds, strict=True)))
