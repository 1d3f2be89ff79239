"""The automatic recipe's preconditioner, compiled. The algorithm sees P g in place of each gradient g."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.blocks import BLOCK, Row, plus_outer, zero_block
from dsgt_mpi.core.compiled import inline, kernel, reordered
from dsgt_mpi.core.vectors import WIDTH, load, spread, store


class Preconditioner(NamedTuple):
    matrix: Array4
    """Each lane's Pᵀ, as (1, d, d, lane). It is empty under the paper's recipe."""
    centre: Array3
    """Each agent's mean of P g, as (agent, d, lane)."""
    precision: Array2
    """One over the standard deviation of P g, as (d, lane)."""
    reach: Array1
    """The most that α² Σ ((P g − centre) · precision)² may be. A rare gradient that goes further is shortened."""


@inline
def _multiply_in_vectors(matrix: Array4, gradient: Array4, out: Array3) -> None:
    """For a vector of lanes, three rows of P by three agents at a time. At each edge the last ones overlap."""
    agents, dim, lanes = out.shape
    for first_lane in range(0, lanes, WIDTH):
        lane = min(first_lane, lanes - WIDTH)
        for i in range(0, dim, BLOCK):
            rows = i, min(i + 1, dim - 1), min(i + 2, dim - 1)
            for a in range(0, agents, BLOCK):
                some, block = (a, min(a + 1, agents - 1), min(a + 2, agents - 1)), zero_block()
                for j in range(dim):
                    block = plus_outer(block, _three(gradient, some, j, lane), _across(matrix[0, j], rows, lane))
                for k in range(BLOCK):
                    for m in range(BLOCK):
                        store(out, (some[k], rows[m], lane), block[k][m])


@inline
def _three(array: Array4, at: tuple[int, int, int], j: int, lane: int) -> Row:
    return load(array, (0, at[0], j, lane)), load(array, (0, at[1], j, lane)), load(array, (0, at[2], j, lane))


@inline
def _across(array: Array2, at: tuple[int, int, int], lane: int) -> Row:
    return load(array, (at[0], lane)), load(array, (at[1], lane)), load(array, (at[2], lane))


@inline
def _multiply_one_lane(matrix: Array4, gradient: Array4, out: Array3) -> None:
    """Three vectors of coordinates by three agents at a time. At each edge the last ones overlap."""
    agents, dim, _ = out.shape
    for i in range(0, dim, BLOCK * WIDTH):
        rows = min(i, dim - WIDTH), min(i + WIDTH, dim - WIDTH), min(i + 2 * WIDTH, dim - WIDTH)
        for a in range(0, agents, BLOCK):
            p, q, r, block = a, min(a + 1, agents - 1), min(a + 2, agents - 1), zero_block()
            for j in range(dim):
                factors = spread(gradient, (0, p, j, 0)), spread(gradient, (0, q, j, 0)), spread(gradient, (0, r, j, 0))
                block = plus_outer(block, factors, _across(matrix[0, j], rows, 0))
            for k, agent in enumerate((p, q, r)):
                for m in range(BLOCK):
                    store(out, (agent, rows[m], 0), block[k][m])


@inline
def _multiply_one_by_one(matrix: Array4, gradient: Array4, out: Array3) -> None:
    agents, dim, lanes = out.shape
    for lane in range(lanes):
        for a in range(agents):
            for i in range(dim):
                total = 0.0
                for j in range(dim):
                    total += matrix[0, j, i, lane] * gradient[0, a, j, lane]
                out[a, i, lane] = total


@reordered
def _shorten(preconditioner: Preconditioner, step: float, out: Array3, squares: Array1, lanes: int) -> None:
    _, centre, precision, reach = preconditioner
    agents, dim, _ = out.shape
    for a in range(agents):
        for lane in range(lanes):
            squares[lane] = 0.0
        for i in range(dim):
            for lane in range(lanes):
                squares[lane] += (step * (out[a, i, lane] - centre[a, i, lane]) * precision[i, lane]) ** 2
        too_far = False
        for lane in range(lanes):
            too_far |= squares[lane] > reach[lane]
        if not too_far:
            continue
        for lane in range(lanes):
            if squares[lane] > reach[lane]:
                kept = np.sqrt(reach[lane] / squares[lane])
                for i in range(dim):
                    out[a, i, lane] = centre[a, i, lane] + kept * (out[a, i, lane] - centre[a, i, lane])


@kernel
def precondition(preconditioner: Preconditioner, step: float, gradient: Array4, out: Array3, spare: Array1) -> None:
    """From ``gradient`` (1, agent, d, lane) to ``out`` (agent, d, lane). ``spare`` has a number for each lane."""
    _, dim, lanes = out.shape
    matrix = preconditioner.matrix
    if lanes >= WIDTH:
        _multiply_in_vectors(matrix, gradient, out)
    elif lanes == 1 and dim >= WIDTH:
        _multiply_one_lane(matrix, gradient, out)
    else:
        _multiply_one_by_one(matrix, gradient, out)
    if lanes == 1:  # a constant, so that the loops over lanes compile away
        _shorten(preconditioner, step, out, spare, 1)
    else:
        _shorten(preconditioner, step, out, spare, lanes)
