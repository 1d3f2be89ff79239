"""Mixing over imperfect links, compiled: an agent adds up what arrives, and gives up the weight of that alone."""

from typing import Any, NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array2, Array3, Array4, Mask2, Words1
from dsgt_mpi.core.blocks import BLOCK, plus_multiple
from dsgt_mpi.core.compiled import inline, lean_kernel
from dsgt_mpi.core.vectors import WIDTH, like, load_like, only_if, repeat, store
from dsgt_mpi.engine.imperfect import ARRIVED, BYTES, DUE, QUANTILE_BITS, Links, Timetable, key_of, scramble
from dsgt_mpi.engine.mixing import take_mean
from dsgt_mpi.engine.outline import MEAN, MIX, SHARE

Coordinates = tuple[int, int, int]


class _Message(NamedTuple):
    """Message number m of the timetable's round t. Its arrays are buffers, which hold it at ``slot``."""

    t: int
    m: int
    kind: int
    slot: int
    sent: Array4
    heard: Array4
    """With the round's noise."""


@inline
def _add_noise(links: Links, k: int, m: int, sent: Array4, slot: int, heard: Array4, words: Words1) -> None:
    """One random word for each lane serves four coordinates."""
    rows, _, dim, lanes = sent.shape
    last_quantile, noise, quantiles = np.uint64(2**QUANTILE_BITS - 1), links.noise, links.quantiles
    for row in range(rows):
        for j in range(dim):
            if j % 4 == 0:
                key = key_of(links, row, k, 2 * (m * dim + j) + 1)
                for lane in range(lanes):
                    words[lane] = scramble(key ^ links.lane_keys[lane])
            clean, noisy, shift = sent[row, slot, j], heard[row, slot, j], np.uint64(j % 4 * QUANTILE_BITS)
            for lane in range(lanes):
                noisy[lane] = clean[lane] + noise * quantiles[words[lane] >> shift & last_quantile]


@inline
def _count_catching_up(links: Links, table: Timetable, t: int, m: int, dim: int) -> None:
    """A message also carries the quantised changes that its receiver has missed, or the whole vector if shorter."""
    k, size, spent = table.first_round + t, links.size, links.tally[BYTES]
    for i in range(len(links.heard_at)):
        for e in range(table.inboxes[t, i], table.inboxes[t, i + 1]):
            heard_at = links.heard_at[i, m, table.place[e]]
            for lane in range(len(spent)):
                missed = (k - heard_at[lane]) * (1 / links.period) - 1
                extra = max(min(missed * size, 8.0 * dim - size), 0.0)
                spent[lane] += extra if table.sent[e, lane] else 0.0
                heard_at[lane] = k if table.arrived[e, lane] else heard_at[lane]


# The parts below work on the lanes from ``lane`` on: a vector of them if ``zero`` is a vector, and else one.


@inline
def _count(links: Links, table: Timetable, t: int, vectors: int, lane: int, zero: Any) -> None:
    """The round's messages to hosted agents, each as this many vectors."""
    first, stop, each = table.inboxes[t, 0], table.inboxes[t, -1], like(zero, float(vectors))
    arrivals = departures = zero
    for e in range(np.uintp(first), np.uintp(stop)):
        arrivals += only_if(table.arrived, (e, lane), each)
        departures += only_if(table.sent, (e, lane), each)
    due = like(zero, float(stop - first)) * each
    for row, more in ((DUE, due), (ARRIVED, arrivals), (BYTES, like(zero, links.size) * departures)):
        store(links.tally, (row, lane), load_like(zero, links.tally, (row, lane)) + more)


@inline
def _weigh_shares(table: Timetable, t: int, given: Array2, lane: int, zero: Any) -> None:
    """The weight that each agent gives away. It decides that itself, and cannot know what will be lost."""
    agents = table.inboxes.shape[1] - 1
    for i in range(agents):
        store(given, (i, lane), zero)
    for e in range(np.uintp(table.starts[t]), np.uintp(table.starts[t + 1])):
        if table.sender[e] < agents:
            at, weight = (table.sender[e], lane), like(zero, table.weights[SHARE, e])
            store(given, at, load_like(zero, given, at) + only_if(table.sent, (e, lane), weight))


@inline
def _three(values: Array4, row: int, slot: int, js: Coordinates, lane: int, zero: Any) -> Any:
    return (
        load_like(zero, values, (row, slot, js[0], lane)),
        load_like(zero, values, (row, slot, js[1], lane)),
        load_like(zero, values, (row, slot, js[2], lane)),
    )


@inline
def _three_if(mask: Mask2, e: int, lane: int, three: Any) -> Any:
    return only_if(mask, (e, lane), three[0]), only_if(mask, (e, lane), three[1]), only_if(mask, (e, lane), three[2])


@inline
def _arrivals(table: Timetable, message: _Message, i: int, js: Coordinates, lane: int, zero: Any) -> Any:
    """The weighted sum of the messages that reach agent i, and the sum of their weights."""
    totals, weights = (zero, zero, zero), zero
    for e in range(np.uintp(table.inboxes[message.t, i]), np.uintp(table.inboxes[message.t, i + 1])):
        heard = _three(message.heard, table.sender[e], message.slot, js, lane, zero)
        weight = like(zero, table.weights[np.uintp(message.kind), e])
        totals = plus_multiple(totals, weight, _three_if(table.arrived, e, lane, heard))
        weights += only_if(table.arrived, (e, lane), weight)
    return totals, weights


@inline
def _running_sums(
    links: Links, table: Timetable, message: _Message, i: int, js: Coordinates, lane: int, zero: Any
) -> Any:
    """A sender gives the total that it has ever owed on a link, and the receiver takes what is new to it.

    So a lost share is only late, and one message's noise is taken back by the next. Only the difference is stored.
    """
    totals, owed = (zero, zero, zero), links.owed[i]
    for e in range(np.uintp(table.inboxes[message.t, i]), np.uintp(table.inboxes[message.t, i + 1])):
        weight, sender, place = like(zero, table.weights[SHARE, e]), table.sender[e], table.place[e]
        before = _three(owed, message.m, place, js, lane, zero)
        sent = _three_if(table.sent, e, lane, _three(message.sent, sender, message.slot, js, lane, zero))
        heard = _three(message.heard, sender, message.slot, js, lane, zero)
        taken = _three_if(table.arrived, e, lane, plus_multiple(before, weight, heard))
        for c in range(BLOCK):
            store(owed, (message.m, place, js[c], lane), before[c] + weight * sent[c] - taken[c])
        totals = totals[0] + taken[0], totals[1] + taken[1], totals[2] + taken[2]
    return totals


@inline
def _mix(
    links: Links,
    table: Timetable,
    message: _Message,
    own: Array3,
    given: Array2,
    out: Array3,
    i: int,
    lane: int,
    zero: Any,
) -> None:
    """Three coordinates at a time, which share each message's weight and fate. At the end, the last one repeats."""
    last = own.shape[1] - 1
    for first in range(0, last + 1, BLOCK):
        js = first, min(first + 1, last), min(first + 2, last)
        if message.kind == SHARE and links.owed.size:
            received, given_up = _running_sums(links, table, message, i, js, lane, zero), zero
        else:
            received, given_up = _arrivals(table, message, i, js, lane, zero)
        if message.kind == SHARE:
            given_up = load_like(zero, given, (i, lane))
        for c in range(BLOCK):
            # With a public copy, an agent gives up what its neighbours took, so quantising changes no sum.
            value = as_known = load_like(zero, own, (i, js[c], lane))
            if links.hears_itself and message.kind == MIX:
                as_known = load_like(zero, message.heard, (i, message.slot, js[c], lane))
            elif links.public.size:
                as_known = load_like(zero, message.sent, (i, message.slot, js[c], lane))
            store(out, (i, js[c], lane), value + received[c] - given_up * as_known)


@lean_kernel
def count(links: Links, table: Timetable, t: int, vectors: int) -> None:
    """Add the timetable's round t to the tally, with this many vectors in each message."""
    lanes = links.tally.shape[1]
    for lane in range(0, lanes - lanes % WIDTH, WIDTH):
        _count(links, table, t, vectors, lane, repeat(0.0))
    for lane in range(lanes - lanes % WIDTH, lanes):
        _count(links, table, t, vectors, lane, 0.0)


@lean_kernel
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
    noisy: Array4,
    spare: Array2,
) -> None:
    """The result of message number m in the timetable's round t. ``noisy`` is scratch like the buffer."""
    (agents, dim, lanes), k = own.shape, table.first_round + t
    if kind == MEAN:
        take_mean(own.reshape(agents, -1), out.reshape(agents, -1))
        return
    if k % links.period:
        source, target = own.reshape(own.size), out.reshape(own.size)
        for c in range(own.size):
            target[c] = source[c]
        return

    if links.noise:
        _add_noise(links, k, m, buffer, slot, noisy, spare[0].view(np.uint64))
    if links.heard_at.size:
        _count_catching_up(links, table, t, m, dim)
    message, in_vectors = _Message(t, m, kind, slot, buffer, noisy if links.noise else buffer), lanes - lanes % WIDTH
    if kind == SHARE:
        for lane in range(0, in_vectors, WIDTH):
            _weigh_shares(table, t, spare, lane, repeat(0.0))
        for lane in range(in_vectors, lanes):
            _weigh_shares(table, t, spare, lane, 0.0)
    for i in range(agents):
        for lane in range(0, in_vectors, WIDTH):
            _mix(links, table, message, own, spare, out, i, lane, repeat(0.0))
        for lane in range(in_vectors, lanes):
            _mix(links, table, message, own, spare, out, i, lane, 0.0)
