"""Messages over links that change, fail, quantise or add noise, compiled.

Values have the shape (agent, d, lane). A buffer has (row, message, d, lane), with rows for hosted agents and ghosts.
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4, Array5, Indices, Mask2, Words1
from dsgt_mpi.core.compiled import inline, kernel
from dsgt_mpi.engine.mixing import take_mean
from dsgt_mpi.engine.outline import MEAN, MIX, SHARE
from dsgt_mpi.topology import chance

scramble, uniform = inline(chance.scramble), inline(chance.uniform)

DUE, ARRIVED, BYTES = range(3)
"""The rows of a tally: vectors that the graph called for, those of them that arrived, and the bytes sent."""
QUANTILE_BITS = 14
"""Noise is one of 2¹⁴ quantiles of the normal distribution, which reach 4 standard deviations."""


class Timetable(NamedTuple):
    """The messages of some rounds that start or end at a hosted agent."""

    first_round: int
    starts: Indices
    """Where each round's messages start in the lists below."""
    sender: Indices
    receiver: Indices
    """Both are rows of the buffer. A receiver on another rank is −1."""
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
def _key(links: Links, row: int, k: int, entry: int) -> int:
    return scramble(scramble(links.agent_keys[row] + np.uint64(k) * chance.GOLDEN) + np.uint64(entry) * chance.GOLDEN)


@inline
def _rounded_up(scale: float) -> float:
    """To 7 binary digits. An exact scale would amplify rounding errors from round to round, and layouts would part."""
    unused = np.uint64(2**46 - 1)
    return np.uint64((np.float64(scale).view(np.uint64) + unused) & ~unused).view(np.float64)


@inline
def _quantise(links: Links, k: int, m: int, own: Array3, buffer: Array4, slot: int, scale: Array1) -> None:
    agents, dim, lanes = own.shape
    top, precision, public = 2.0**links.bits - 1, links.precision, links.public
    one_bit = links.bits == 1  # random rounding would add more error than it removes, so this is sign × mean size
    for a in range(agents):
        for lane in range(lanes):
            scale[lane] = 0.0
        for j in range(dim):
            for lane in range(lanes):
                change = own[a, j, lane] - (public[a, m, j, lane] if public.size else 0.0)
                buffer[a, slot, j, lane] = scaled = change * precision[j, lane]
                scale[lane] = scale[lane] + abs(scaled) / dim if one_bit else max(scale[lane], abs(scaled))
        for lane in range(lanes):
            scale[lane] = _rounded_up(scale[lane])
        for j in range(dim):
            key = _key(links, a, k, 2 * (m * dim + j))
            for lane in range(lanes):
                rounding = 0.5 if one_bit else uniform(scramble(key ^ links.lane_keys[lane]))
                share = buffer[a, slot, j, lane] / max(scale[lane], 1e-300)
                level = min(max(np.floor((share + 1) / 2 * top + rounding), 0.0), top)
                buffer[a, slot, j, lane] = (level * (2 / top) - 1) * scale[lane] / precision[j, lane]
            if public.size:
                for lane in range(lanes):
                    public[a, m, j, lane] += buffer[a, slot, j, lane]
                    buffer[a, slot, j, lane] = public[a, m, j, lane]


@kernel
def send(links: Links, k: int, m: int, own: Array3, buffer: Array4, slot: int, spare: Array2) -> None:
    """Put round k's message number m in the buffer, as the neighbours would decode it. ``spare`` is (row, lane)."""
    if links.bits:
        _quantise(links, k, m, own, buffer, slot, spare[0])
        return
    agents, dim, lanes = own.shape
    for a in range(agents):
        for j in range(dim):
            for lane in range(lanes):
                buffer[a, slot, j, lane] = own[a, j, lane]


@inline
def _listen(links: Links, k: int, m: int, buffer: Array4, slot: int, heard: Array3, lanes: int) -> None:
    """What each agent sent, with the round's noise."""
    rows, dim, _ = heard.shape
    for row in range(rows):
        for j in range(dim):
            for lane in range(lanes):
                heard[row, j, lane] = buffer[row, slot, j, lane]
            if links.noise:
                key = _key(links, row, k, 2 * (m * dim + j) + 1)
                for lane in range(lanes):
                    draw = scramble(key ^ links.lane_keys[lane]) >> np.uint64(64 - QUANTILE_BITS)
                    heard[row, j, lane] += links.noise * links.quantiles[draw]


@inline
def _count(links: Links, table: Timetable, t: int, m: int, dim: int, lanes: int) -> None:
    tally, k = links.tally, table.first_round + t
    for e in range(table.starts[t], table.starts[t + 1]):
        i, place = table.receiver[e], table.place[e]
        if i < 0:
            continue
        for lane in range(lanes):
            tally[DUE, lane] += 1
            tally[ARRIVED, lane] += 1.0 if table.arrived[e, lane] else 0.0
        if not links.heard_at.size:
            for lane in range(lanes):
                tally[BYTES, lane] += links.size if table.sent[e, lane] else 0.0
            continue
        # A message also carries the quantised changes that its receiver has missed, or the whole vector if shorter.
        for lane in range(lanes):
            changes = (k - links.heard_at[i, m, place, lane]) // links.period
            size = max(min(changes * links.size, 8.0 * dim), links.size)
            tally[BYTES, lane] += size if table.sent[e, lane] else 0.0
            if table.arrived[e, lane]:
                links.heard_at[i, m, place, lane] = k


@inline
def _add_arrivals(table: Timetable, t: int, kind: int, heard: Array3, out: Array3, given: Array2, lanes: int) -> None:
    """Add each message that arrives, with its weight, and note in ``given`` the weight that an agent gives up."""
    agents, dim, _ = out.shape
    for e in range(table.starts[t], table.starts[t + 1]):
        i, sender, weight = table.receiver[e], table.sender[e], table.weights[kind, e]
        if kind == SHARE and sender < agents:
            for lane in range(lanes):
                given[sender, lane] += weight if table.sent[e, lane] else 0.0
        if i < 0:
            continue
        if kind == MIX:
            for lane in range(lanes):
                given[i, lane] += weight if table.arrived[e, lane] else 0.0
        for j in range(dim):
            for lane in range(lanes):
                term = weight * heard[sender, j, lane]
                out[i, j, lane] += term if table.arrived[e, lane] else 0.0


@inline
def _add_running_sums(
    links: Links,
    table: Timetable,
    t: int,
    m: int,
    sent: Array4,
    slot: int,
    heard: Array3,
    out: Array3,
    given: Array2,
    lanes: int,
) -> None:
    """A sender gives the total that it has ever owed on a link, and the receiver takes what is new to it.

    So a lost share is only late, and one message's noise is taken back by the next. Only the difference is stored.
    """
    agents, dim, _ = out.shape
    owed = links.owed
    for e in range(table.starts[t], table.starts[t + 1]):
        i, sender, place, weight = table.receiver[e], table.sender[e], table.place[e], table.weights[SHARE, e]
        if sender < agents:
            for lane in range(lanes):
                given[sender, lane] += weight if table.sent[e, lane] else 0.0
        if i < 0:
            continue
        for j in range(dim):
            for lane in range(lanes):
                before, share = owed[i, m, place, j, lane], weight * sent[sender, slot, j, lane]
                with_noise = before + weight * heard[sender, j, lane]
                taken = with_noise if table.arrived[e, lane] else 0.0
                owed[i, m, place, j, lane] = before + (share if table.sent[e, lane] else 0.0) - taken
                out[i, j, lane] += taken


@inline
def _receive(
    links: Links,
    table: Timetable,
    t: int,
    m: int,
    kind: int,
    own: Array3,
    buffer: Array4,
    slot: int,
    out: Array3,
    heard: Array3,
    given: Array2,
    lanes: int,
) -> None:
    agents, dim, _ = own.shape
    for a in range(agents):
        for lane in range(lanes):
            given[a, lane] = 0.0
        for j in range(dim):
            for lane in range(lanes):
                out[a, j, lane] = own[a, j, lane]
    if (table.first_round + t) % links.period:
        return

    _count(links, table, t, m, dim, lanes)
    _listen(links, table.first_round + t, m, buffer, slot, heard, lanes)
    if kind == SHARE and links.owed.size:
        _add_running_sums(links, table, t, m, buffer, slot, heard, out, given, lanes)
    else:
        _add_arrivals(table, t, kind, heard, out, given, lanes)

    # With a public copy, an agent gives up what its neighbours took, so quantising changes no sum.
    for a in range(agents):
        for j in range(dim):
            if links.hears_itself and kind == MIX:
                for lane in range(lanes):
                    out[a, j, lane] -= given[a, lane] * heard[a, j, lane]
            elif links.public.size:
                for lane in range(lanes):
                    out[a, j, lane] -= given[a, lane] * buffer[a, slot, j, lane]
            else:
                for lane in range(lanes):
                    out[a, j, lane] -= given[a, lane] * own[a, j, lane]


@kernel
def receive(
    links: Links,
    table: Timetable,
    t: int,
    m: int,
    kind: int,
    own: Array3,
    buffer: Array4,
    slot: int,
    out: Array3,
    heard: Array3,
    spare: Array2,
) -> None:
    """The result of message number m in the timetable's round t. ``heard`` (row, d, lane) and ``spare`` are scratch."""
    lanes = own.shape[2]
    if kind == MEAN:
        take_mean(own.reshape(len(own), -1), out.reshape(len(out), -1))
    elif lanes == 1:  # a constant, so that the loops over lanes compile away
        _receive(links, table, t, m, kind, own, buffer, slot, out, heard, spare, 1)
    else:
        _receive(links, table, t, m, kind, own, buffer, slot, out, heard, spare, lanes)
