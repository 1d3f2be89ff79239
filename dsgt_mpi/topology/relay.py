"""How a sum over all agents crosses links that change or fail, and what that costs.

An agent repeats its partial sum until the next agent on the tree has it. So a fault only delays the sum, and the
total stays exact. A link that stays silent for far longer than usual counts as cut, and the trees go around it.
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.errors import InputError
from dsgt_mpi.topology.faults import Faults
from dsgt_mpi.topology.trees import Level, NoPathError, Trees, trees_of
from dsgt_mpi.topology.weights import Weights

PATIENCE, LEAST_PATIENCE = 50, 2_000
"""A link is cut after 50 times its usual wait, which chance alone gives about once in e⁵⁰ times, or 2,000 rounds."""
FIRST_WINDOW, WINDOW_MESSAGES = 32, 2**22
"""Rounds are looked at in windows that double from the first, up to this many fates."""


class Relay(NamedTuple):
    trees: Trees
    rounds: Array
    """That one sum takes, in each lane."""
    messages: Array
    """That it sends, lost ones included."""


class _CutError(Exception):
    def __init__(self, links: Level) -> None:
        self.links = links


def relay(weights: Weights, faults: Faults, first_round: int, replications: range) -> Relay:
    """For a sum that starts in this round."""
    trees, usable = weights.trees, np.ones(len(weights.arrows.sender), bool)
    if not (weights.changing or faults.blocking or faults.period > 1):
        lanes = np.ones(len(replications))
        return Relay(trees, lanes * (len(trees.inward) + len(trees.outward)), lanes * 2 * (weights.agents - 1))

    usual_wait = faults.wait * (1 if weights.waits is None else weights.waits.max(initial=1))
    patience, waited = int(max(PATIENCE * usual_wait, LEAST_PATIENCE)), 0
    while True:
        try:
            rounds, messages = _simulate(trees, weights, faults, first_round, replications, patience)
            return Relay(trees, rounds + waited, messages)
        except _CutError as cut:
            waited += patience
            sender, receiver, *_ = weights.arrows
            usable &= ~np.isin(sender * weights.agents + receiver, [i * weights.agents + j for i, j in cut.links])
        try:
            waits = None if weights.waits is None else weights.waits[usable]
            trees = trees_of(weights.agents, sender[usable], receiver[usable], waits)
        except NoPathError as error:
            raise InputError(
                f"the network cannot deliver: without the links that are silent for {patience:,} rounds on end "
                f"after round {first_round:,}, {error}"
            ) from None


def _simulate(
    trees: Trees, weights: Weights, faults: Faults, first_round: int, replications: range, patience: int
) -> tuple[Array, Array]:
    ready = np.full((weights.agents, len(replications)), first_round)  # when each agent has what it must pass on
    messages = np.zeros(len(replications))
    for level in [*trees.inward, *trees.outward]:
        sender, receiver = np.array(level).T
        arrival, attempts = _first_arrivals(level, ready[sender], weights, faults, replications, patience)
        np.maximum.at(ready, receiver, arrival + 1)
        messages += attempts
    return 1.0 * (ready.max(axis=0) - first_round), messages


def _first_arrivals(
    level: Level, ready: Indices, weights: Weights, faults: Faults, replications: range, patience: int
) -> tuple[Indices, Array]:
    """The round (link, lane) in which each link first delivers once its sender is ready, and each lane's attempts."""
    codes = np.array([sender * weights.agents + receiver for sender, receiver in level])
    order, never = codes.argsort(), np.iinfo(np.int64).max
    arrival, attempts = np.full(ready.shape, never), np.zeros(len(replications))
    widest = max(WINDOW_MESSAGES // max(ready.size, weights.agents), 1)
    first, window = int(ready.min()), min(FIRST_WINDOW, widest)
    while (arrival == never).any():
        cut = ((arrival == never) & (first > ready + patience)).any(axis=1)
        if cut.any():
            raise _CutError([level[link] for link in np.flatnonzero(cut)])

        rounds, sender, receiver = _chances(level, codes, weights, first, window)
        talking = rounds % faults.period == 0
        rounds, sender, receiver = rounds[talking], sender[talking], receiver[talking]
        link = order[codes.searchsorted(sender * weights.agents + receiver, sorter=order)]
        sent, arrived = faults.fates(rounds, sender, receiver, replications)
        due = rounds[:, None] >= ready[link]
        delivered = np.zeros((window, *ready.shape), bool)
        delivered[rounds - first, link] = arrived & due
        now = (arrival == never) & delivered.any(axis=0)
        arrival[now] = first + delivered[:, now].argmax(axis=0)
        attempts += (sent & due & (rounds[:, None] <= arrival[link])).sum(axis=0)

        first += window
        window = min(2 * window, widest)
    return arrival, attempts


def _chances(level: Level, codes: Indices, weights: Weights, first: int, count: int) -> tuple[Indices, ...]:
    """The (round, sender, receiver) of each time that a link of this level is in the graph."""
    if not weights.changing:
        return np.arange(first, first + count).repeat(len(level)), *np.tile(np.array(level).T, count)
    rounds, (sender, receiver, *_) = weights.messages(first, count)
    used = np.isin(sender * weights.agents + receiver, codes)
    return rounds[used], sender[used], receiver[used]
