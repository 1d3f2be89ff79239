"""Messages over perfect links, compiled: each agent's weighted sum of its neighbours' values."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array1, Array2, Array3, Indices, aligned, zeros
from dsgt_mpi.core.blocks import BLOCK, Row, plus_multiple, plus_outer, zero_block, zero_row
from dsgt_mpi.core.compiled import inline, kernel
from dsgt_mpi.core.vectors import WIDTH, load, spread, store
from dsgt_mpi.engine.outline import MEAN

SPAN = BLOCK * WIDTH
DENSE_SHARE = 0.15
"""With this share of all possible links, rows too short for a vector mix faster with the agents in vectors."""


class Mixing(NamedTuple):
    """The hosted agents' weights, in compressed rows. ``rows`` index a buffer of hosted agents, then ghosts."""

    starts: Indices
    rows: Indices
    weights: Array2
    """One list for each kind of message, MIX and SHARE."""
    dense: Array3
    """The same as (kind, row of the buffer, hosted agent), padded with 0. It is empty for a sparse graph."""
    spare: Array2

    @classmethod
    def of(cls, network: Network) -> "Mixing":
        hosted = slice(network.hosted.start, network.hosted.stop)
        pull, push = network.weights.matrix[hosted], network.weights.push_matrix[hosted]
        starts, rows, weights = (
            pull.indptr.astype(np.int64),
            network.row[pull.indices],
            np.array([pull.data, push.data]),
        )
        agents = len(network.hosted)
        shape = agents + len(network.ghosts), agents + -agents % SPAN
        dense = np.empty((0, 0, 0))
        if len(rows) >= DENSE_SHARE * shape[0] * shape[1]:
            dense = zeros(len(weights), *shape)
            dense[:, rows, np.repeat(np.arange(agents), np.diff(starts))] = weights
        return cls(starts, rows, weights, dense, aligned(BLOCK, SPAN))


@inline
def take_mean(values: Array2, out: Array2) -> None:
    """Of the hosted agents, who must be all."""
    agents, width = out.shape
    for c in range(width):
        out[0, c] = values[0, c]
    for i in range(1, agents):
        for c in range(width):
            out[0, c] += values[i, c]
    for c in range(width):
        out[0, c] /= agents
    for i in range(1, agents):
        for c in range(width):
            out[i, c] = out[0, c]


@inline
def _mix_narrow(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """Three columns at a time. Indices are unsigned, so that they need no test for a negative."""
    starts, rows, weights = mixing.starts, mixing.rows, mixing.weights
    last = out.shape[1] - 1
    for first in range(0, last + 1, 3):
        second, third = min(first + 1, last), min(first + 2, last)
        p, q, r = np.uintp(offset + first), np.uintp(offset + second), np.uintp(offset + third)
        for i in range(len(out)):
            sum_p = sum_q = sum_r = 0.0
            for e in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                j, weight = np.uintp(rows[e]), weights[np.uintp(kind), e]
                sum_p += weight * values[j, p]
                sum_q += weight * values[j, q]
                sum_r += weight * values[j, r]
            out[i, first], out[i, second], out[i, third] = sum_p, sum_q, sum_r


@inline
def _mix_dense(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """Three columns for three vectors of agents at a time."""
    agents, width = out.shape
    for first in range(0, width, BLOCK):
        p, q, r = offset + first, offset + min(first + 1, width - 1), offset + min(first + 2, width - 1)
        for agent in range(0, agents, SPAN):
            block = zero_block()
            for j in range(mixing.dense.shape[1]):
                sent = spread(values, (j, p)), spread(values, (j, q)), spread(values, (j, r))
                block = plus_outer(block, sent, _load_three(mixing.dense[kind, j], agent, (0, WIDTH, 2 * WIDTH)))
            for k in range(BLOCK):
                for m in range(BLOCK):
                    store(mixing.spare, (k, m * WIDTH), block[k][m])
            for k in range(min(BLOCK, width - first)):
                column, sums = out[agent:, first + k], mixing.spare[k]
                for i in range(min(SPAN, len(column))):
                    column[i] = sums[i]


@inline
def _mix_wide(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """Six vectors of columns at a time: enough sums to keep the processor busy, and few enough for all agents' values
    in them to stay in cache. At the end of a row, the last vectors overlap."""
    starts, rows, weights = mixing.starts, mixing.rows, mixing.weights
    last = out.shape[1] - WIDTH
    for first in range(0, last + WIDTH, 6 * WIDTH):
        left, right = _three_columns(first, last), _three_columns(first + 3 * WIDTH, last)
        for i in range(len(out)):
            left_sums = right_sums = zero_row()
            for e in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                weight, row = spread(weights, (kind, e)), values[np.uintp(rows[e])]
                left_sums = plus_multiple(left_sums, weight, _load_three(row, offset, left))
                right_sums = plus_multiple(right_sums, weight, _load_three(row, offset, right))
            for k in range(3):
                store(out, (i, left[k]), left_sums[k])
                store(out, (i, right[k]), right_sums[k])


@inline
def _three_columns(first: int, last: int) -> tuple[int, int, int]:
    return min(first, last), min(first + WIDTH, last), min(first + 2 * WIDTH, last)


@inline
def _load_three(row: Array1, offset: int, columns: tuple[int, int, int]) -> Row:
    return load(row, (offset + columns[0],)), load(row, (offset + columns[1],)), load(row, (offset + columns[2],))


@kernel
def mix(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """out_i = Σ_j a_ij values_j, for the columns of ``values`` from ``offset`` on."""
    if kind == MEAN:
        take_mean(values, out)
    elif out.shape[1] >= WIDTH:
        _mix_wide(mixing, kind, values, offset, out)
    elif mixing.dense.size:
        _mix_dense(mixing, kind, values, offset, out)
    else:
        _mix_narrow(mixing, kind, values, offset, out)
