"""From trackers y to moves P y, compiled. ``state`` is (agent, x or y, d, lane), and ``moves`` (1, agent, d, lane)."""

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array4
from dsgt_mpi.core.compiled import inline, kernel
from dsgt_mpi.core.products import lane_dots


@inline
def _multiply(matrix: Array4, state: Array4, moves: Array4, row: Array1, lanes: int) -> None:
    for i in range(moves.shape[2]):
        for a in range(moves.shape[1]):
            lane_dots(matrix, (0, i), state, (a, 1), row, lanes)
            for lane in range(lanes):
                moves[0, a, i, lane] = row[lane]


@inline
def _shorten(reach: Array1, step: float, state: Array4, moves: Array4, squares: Array1, lanes: int) -> None:
    """Scale down the moves whose step² · yᵀP y is over ``reach``."""
    _, agents, dim, _ = moves.shape
    for a in range(agents):
        lane_dots(moves, (0, a), state, (a, 1), squares, lanes)
        over = False
        for lane in range(lanes):
            over |= step * step * squares[lane] > reach[lane]
        for lane in range(lanes if over else 0):
            if step * step * squares[lane] > reach[lane]:
                for i in range(dim):
                    moves[0, a, i, lane] *= np.sqrt(reach[lane] / squares[lane]) / step


@kernel
def precondition(matrix: Array4, reach: Array1, step: float, state: Array4, moves: Array4, spare: Array1) -> None:
    """``matrix`` is each lane's P, as (1, d, d, lane)."""
    _, agents, dim, lanes = moves.shape
    if lanes == 1 and state.shape[3] == 1:  # a constant, so that the loops over lanes compile away
        if dim < 8:
            _multiply(matrix, state, moves, spare, 1)
        else:
            np.dot(state[:agents, 1, :, 0].copy(), matrix.reshape(dim, dim), moves.reshape(agents, dim))
        _shorten(reach, step, state, moves, spare, 1)
    else:
        _multiply(matrix, state, moves, spare, lanes)
        _shorten(reach, step, state, moves, spare, lanes)
