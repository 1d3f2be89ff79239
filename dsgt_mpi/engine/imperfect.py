"""What the kernels know of links that change, fail, quantise or add noise.

Values have the shape (agent, d, lane). A buffer has (row, message, d, lane), with rows for hosted agents and ghosts.
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array4, Array5, Indices, Indices2, Mask2, Words1
from dsgt_mpi.core.compiled import inline
from dsgt_mpi.topology import chance

scramble, uniform = inline(chance.scramble), inline(chance.uniform)

DUE, ARRIVED, BYTES = range(3)
"""The rows of a tally: vectors that the graph called for, those of them that arrived, and the bytes sent."""
QUANTILE_BITS = 14
"""Noise is one of 2¹⁴ quantiles of the normal distribution, which reach 4 standard deviations."""


class Timetable(NamedTuple):
    """The messages of some rounds that start or end at a hosted agent, in the order of rounds and of receivers."""

    first_round: int
    starts: Indices
    """Where each round's messages start in the lists below."""
    inboxes: Indices2
    """Where those for each hosted agent start, and the last one's end, as (round, agent + 1)."""
    sender: Indices
    """As a row of the buffer."""
    place: Indices
    """The sender's position among all that the receiver can hear."""
    weights: Array2
    """For MIX and for SHARE."""
    sent: Mask2
    arrived: Mask2
    """Both are (message, lane)."""


class Links(NamedTuple):
    """What the links do, and what they remember. Arrays that these links do not need are empty."""

    period: int
    bits: int
    noise: float
    quantiles: Array1
    size: float
    """The bytes of a vector."""
    hears_itself: bool
    """Whether an agent compares its neighbours with what it sent, noise included. Then both ends see one difference."""
    agent_keys: Words1
    """For each row of the buffer."""
    lane_keys: Words1
    precision: Array2
    """Quantising works on values times this (d, lane), so that it does not depend on their units."""
    public: Array4
    """What neighbours know of an agent's messages, as (agent, message, d, lane). Only changes to it are quantised."""
    owed: Array5
    """What was given away on each link and has not arrived, as (receiver, message, place, d, lane)."""
    heard_at: Array4
    """The round in which each link last delivered, as (receiver, message, place, lane)."""
    tally: Array2
    """As (DUE, ARRIVED or BYTES; lane)."""


@inline
def key_of(links: Links, row: int, k: int, entry: int) -> int:
    """Of the random numbers for one entry of what an agent sends in round k."""
    return scramble(scramble(links.agent_keys[row] + np.uint64(k) * chance.GOLDEN) + np.uint64(entry) * chance.GOLDEN)
