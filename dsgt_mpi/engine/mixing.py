"""Messages over perfect links, compiled: each agent's weighted sum of its neighbours' values."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.comm.network import Network
from dsgt_mpi.core.arrays import Array2, Indices
from dsgt_mpi.core.compiled import inline, kernel
from dsgt_mpi.engine.outline import MEAN

NARROW = 16
"""Rows of fewer numbers than this do not fill two vectors, and are added up in registers."""


class Mixing(NamedTuple):
    """The hosted agents' weights, in compressed rows. ``rows`` index a buffer of hosted agents, then ghosts."""

    starts: Indices
    rows: Indices
    weights: Array2
    """One list for each kind of message, MIX and SHARE."""

    @classmethod
    def of(cls, network: Network) -> "Mixing":
        hosted = slice(network.hosted.start, network.hosted.stop)
        pull, push = network.weights.matrix[hosted], network.weights.push_matrix[hosted]
        return cls(pull.indptr.astype(np.int64), network.row[pull.indices], np.array([pull.data, push.data]))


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
    starts, rows, weights = mixing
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
def _mix_wide(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """Four neighbours for each load and store of the sum. Past the last neighbour, the weights are 0."""
    starts, rows, weights = mixing
    start, width = np.uintp(offset), np.uintp(out.shape[1])
    for i in range(len(out)):
        last = starts[i + 1] - 1
        for e in range(starts[i], last + 1, 4):
            p, q, r, s = rows[e], rows[min(e + 1, last)], rows[min(e + 2, last)], rows[min(e + 3, last)]
            wp = weights[kind, e]
            wq = weights[kind, e + 1] if e + 1 <= last else 0.0
            wr = weights[kind, e + 2] if e + 2 <= last else 0.0
            ws = weights[kind, e + 3] if e + 3 <= last else 0.0
            begun = e > starts[i]
            for c in range(width):
                total = (out[i, c] if begun else 0.0) + wp * values[p, start + c] + wq * values[q, start + c]
                out[i, c] = total + wr * values[r, start + c] + ws * values[s, start + c]


@kernel
def mix(mixing: Mixing, kind: int, values: Array2, offset: int, out: Array2) -> None:
    """out_i = Σ_j a_ij values_j, for the columns of ``values`` from ``offset`` on."""
    if kind == MEAN:
        take_mean(values, out)
    elif out.shape[1] < NARROW:
        _mix_narrow(mixing, kind, values, offset, out)
    else:
        _mix_wide(mixing, kind, values, offset, out)
