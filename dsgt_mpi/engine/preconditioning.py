"""The automatic recipe's preconditioner, compiled. The algorithm sees P g in place of each gradient g."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.compiled import inline, kernel, reordered
from dsgt_mpi.core.products import lane_dots

BLAS_DIM = 8
"""From here on, BLAS multiplies a single lane's gradients faster than a plain loop."""


class Preconditioner(NamedTuple):
    matrix: Array4
    """Each lane's P, as (1, d, d, lane). It is empty under the paper's recipe."""
    centre: Array3
    """Each agent's mean of P g, as (agent, d, lane)."""
    precision: Array2
    """One over the standard deviation of P g, as (d, lane)."""
    reach: Array1
    """The most that α² Σ ((P g − centre) · precision)² may be. A rare gradient that goes further is shortened."""


@inline
def _multiply(matrix: Array4, gradient: Array4, out: Array3, row: Array1, lanes: int) -> None:
    for i in range(out.shape[1]):
        for a in range(len(out)):
            lane_dots(matrix, (0, i), gradient, (0, a), row, lanes)
            for lane in range(lanes):
                out[a, i, lane] = row[lane]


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
    agents, dim, lanes = out.shape
    matrix = preconditioner.matrix
    if lanes == 1 and gradient.shape[3] == 1:  # a constant, so that the loops over lanes compile away
        if dim < BLAS_DIM:
            _multiply(matrix, gradient, out, spare, 1)
        else:
            np.dot(gradient.reshape(agents, dim), matrix.reshape(dim, dim).T, out.reshape(agents, dim))
        _shorten(preconditioner, step, out, spare, 1)
    else:
        _multiply(matrix, gradient, out, spare, lanes)
        _shorten(preconditioner, step, out, spare, lanes)
