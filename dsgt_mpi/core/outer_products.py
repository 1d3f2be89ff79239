"""Compiled sums of outer products, from values (sample, agent, d, lane) into totals (agent, d, d, lane).

As in BLAS, a panel of samples is copied to where it stays in cache. The lower half of its products is then formed
block by block.
``roots`` (sample, agent, lane) holds the square roots of the samples' weights, or is empty if they have none.
"""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.blocks import BLOCK, Row, plus_outer, zero_block
from dsgt_mpi.core.compiled import inline, kernel, scratch
from dsgt_mpi.core.vectors import WIDTH, load, repeat, spread, store

PANEL = 64
"""Samples in a panel: enough to spread the cost of reading and writing the totals."""


@inline
def _row(flat: Array1, first: int, step: int) -> Row:
    return load(flat, (first,)), load(flat, (first + step,)), load(flat, (first + 2 * step,))


@kernel
def in_one_block(total: Array4, values: Array4, weights: Array3) -> None:
    """For d = 3. Each value is used once, so nothing is copied."""
    count, agents, _, lanes = values.shape
    flat, in_vectors = values.reshape(-1), lanes - lanes % WIDTH
    for start in range(0, count, PANEL // 4):  # the processor can fetch this many distant rows ahead
        stop = min(start + PANEL // 4, count)
        for a in range(agents):
            for lane in range(in_vectors, lanes):
                _one_lane(total, values, weights, start, stop, a, lane)
            for lane in range(0, in_vectors, WIDTH):
                block = zero_block()
                for s in range(start, stop):
                    left = right = _row(flat, (s * agents + a) * BLOCK * lanes + lane, lanes)
                    if weights.size:
                        weight = load(weights, (s, a, lane))
                        left = weight * right[0], weight * right[1], weight * right[2]
                    block = plus_outer(block, left, right)
                for i in range(BLOCK):
                    for j in range(BLOCK):
                        store(total, (a, i, j, lane), load(total, (a, i, j, lane)) + block[max(i, j)][min(i, j)])


@inline
def _one_lane(total: Array4, values: Array4, weights: Array3, start: int, stop: int, a: int, lane: int) -> None:
    """The same, with numbers in place of vectors. Unsigned indices need no test for a negative one."""
    row, column = (0.0, 0.0, 0.0), np.uintp(lane)
    block = row, row, row
    for s in range(np.uintp(start), np.uintp(stop)):
        right = values[s, a, 0, column], values[s, a, 1, column], values[s, a, 2, column]
        weight = weights[s, a, column] if weights.size else 1.0
        block = plus_outer(block, (weight * right[0], weight * right[1], weight * right[2]), right)
    for i in range(BLOCK):
        for j in range(BLOCK):
            total[a, i, j, column] += block[max(i, j)][min(i, j)]


@kernel
def side_by_side(total: Array4, values: Array4, roots: Array3) -> None:
    """A vector holds the same entry of WIDTH matrices. Matrix number ``a * lanes + lane`` is agent a's in that lane."""
    count, agents, dim, lanes = values.shape
    padded = dim + -dim % BLOCK
    flat, sums = scratch(PANEL * padded * WIDTH), scratch(padded * padded * WIDTH).reshape(padded, padded, WIDTH)
    _clear(flat)
    for first in range(0, agents * lanes, WIDTH):
        for start in range(0, count, PANEL):
            length = min(PANEL, count - start)
            _gather(values, roots, start, length, first, flat.reshape(PANEL, padded, WIDTH))
            for i in range(0, dim, BLOCK):
                for j in range(0, i + 1, BLOCK):
                    block = zero_block()
                    for s in range(length):
                        left, right = (s * padded + i) * WIDTH, (s * padded + j) * WIDTH
                        block = plus_outer(block, _row(flat, left, WIDTH), _row(flat, right, WIDTH))
                    for k in range(BLOCK):
                        for m in range(BLOCK):
                            store(sums, (i + k, j + m, 0), block[k][m])
            _scatter(sums, first, total)


@inline
def _gather(values: Array4, roots: Array3, start: int, length: int, first: int, panel: Array3) -> None:
    """Fill the panel (sample, d, WIDTH) with weighted samples, for the matrices from number ``first`` on."""
    _, agents, dim, lanes = values.shape
    a, lane = divmod(first, lanes)
    if lane + WIDTH <= lanes:
        for s in range(length):
            root = load(roots, (start + s, a, lane)) if roots.size else repeat(1.0)
            for i in range(dim):
                store(panel, (s, i, 0), root * load(values, (start + s, a, i, lane)))
        return
    for place in range(min(WIDTH, agents * lanes - first)):
        a, lane = divmod(first + place, lanes)
        for s in range(length):
            _copy(values[start + s, a, :, lane], roots[start + s, a, lane] if roots.size else 1.0, panel[s, :, place])


@inline
def _scatter(sums: Array3, first: int, total: Array4) -> None:
    """Add the symmetric matrices, whose lower halves are in ``sums`` (d, d, WIDTH), to their totals."""
    agents, dim, _, lanes = total.shape
    a, lane = divmod(first, lanes)
    if lane + WIDTH <= lanes:
        for i in range(dim):
            for j in range(i):
                store(total, (a, i, j, lane), load(total, (a, i, j, lane)) + load(sums, (i, j, 0)))
            for j in range(i, dim):
                store(total, (a, i, j, lane), load(total, (a, i, j, lane)) + load(sums, (j, i, 0)))
        return
    for place in range(min(WIDTH, agents * lanes - first)):
        a, lane = divmod(first + place, lanes)
        _add_symmetric(sums[:, :, place], total[a, :, :, lane])


@kernel
def one_by_one(total: Array4, values: Array4, roots: Array3) -> None:
    """A vector holds WIDTH neighbouring entries in a row of one matrix."""
    count, agents, dim, lanes = values.shape
    span = BLOCK * WIDTH
    padded = dim + -dim % span
    flat, flat_sums = scratch(PANEL * padded), scratch(padded * padded)
    panel, sums = flat.reshape(PANEL, padded), flat_sums.reshape(padded, padded)
    rows = values.reshape(count, agents, dim * lanes)
    _clear(flat)
    for matrix in range(agents * lanes):
        a, lane = divmod(matrix, lanes)
        _clear(flat_sums)
        for start in range(0, count, PANEL):
            length = min(PANEL, count - start)
            for s in range(length):
                root = roots[start + s, a, lane] if roots.size else 1.0
                if lanes == 1:  # a constant stride, so that the copy runs in vectors
                    _copy(rows[start + s, a], root, panel[s])
                else:
                    _copy(values[start + s, a, :, lane], root, panel[s])
            for j in range(0, dim, span):
                for i in range(j, dim, BLOCK):
                    _add_wide_block(flat, length, i, j, sums)
        _add_symmetric(sums, total[a, :, :, lane])


@inline
def _add_wide_block(panel: Array1, length: int, i: int, j: int, sums: Array2) -> None:
    """Add to the three rows of ``sums`` from row i on, in the three vectors from column j on."""
    block, padded = zero_block(), len(sums)
    for s in range(length):
        at = s * padded + i
        left = spread(panel, (at,)), spread(panel, (at + 1,)), spread(panel, (at + 2,))
        block = plus_outer(block, left, _row(panel, s * padded + j, WIDTH))
    for k in range(BLOCK):
        for m in range(BLOCK):
            store(sums, (i + k, j + m * WIDTH), load(sums, (i + k, j + m * WIDTH)) + block[k][m])


@inline
def _copy(source: Array1, factor: float, target: Array1) -> None:
    for i in range(len(source)):
        target[i] = factor * source[i]


@inline
def _add_symmetric(lower: Array2, total: Array2) -> None:
    for i in range(len(total)):
        for j in range(i):
            total[i, j] += lower[i, j]
        for j in range(i, len(total)):
            total[i, j] += lower[np.uintp(j), i]


@inline
def _clear(flat: Array1) -> None:
    for i in range(len(flat)):
        flat[i] = 0.0
