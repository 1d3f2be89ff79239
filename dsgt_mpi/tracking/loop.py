"""The recursion, compiled. For each agent i, with g its gradient on a new sample at the new x:

x ← Σ_j a_ij x_j − α P y
y ← Σ_j a_ij y_j + g − g_old
"""

import numpy as np

from dsgt_mpi.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.compiled import call_python, inline, kernel, scratch
from dsgt_mpi.network.network import Mixing
from dsgt_mpi.problems.kernels import Loss, differentiate, lane_dots


@kernel
def mix(mixing: Mixing, buffer: Array2, mixed: Array2) -> None:
    """mixed_i = Σ_j a_ij buffer_j, for rows of even width."""
    starts, rows, weights = mixing
    agents, width = mixed.shape
    for i in range(agents):
        first, stop = np.uintp(starts[i]), np.uintp(starts[i + 1])
        if width < 16:
            for c in range(width // 2):
                even = odd = 0.0
                for e in range(first, stop):
                    even += weights[e] * buffer[np.uintp(rows[e]), 2 * c]
                    odd += weights[e] * buffer[np.uintp(rows[e]), 2 * c + 1]
                mixed[i, 2 * c], mixed[i, 2 * c + 1] = even, odd
            continue
        for e in range(starts[i], starts[i + 1], 4):  # four neighbours for each load and store of the sum
            left = starts[i + 1] - e
            p, q, r, s = rows[e], rows[e + (left > 1)], rows[e + 2 * (left > 2)], rows[e + 3 * (left > 3)]
            wp, wq = weights[e], weights[e + 1] if left > 1 else 0.0
            wr, ws = weights[e + 2] if left > 2 else 0.0, weights[e + 3] if left > 3 else 0.0
            later = e > starts[i]
            for c in range(width):
                total = (mixed[i, c] if later else 0.0) + wp * buffer[p, c]
                mixed[i, c] = total + wq * buffer[q, c] + wr * buffer[r, c] + ws * buffer[s, c]


@inline
def _multiply(matrix: Array4, state: Array4, moves: Array4, row: Array1, lanes: int) -> None:
    """moves = P y"""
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
def advance(
    mixing: Mixing,
    buffer: Array2,
    gradient: Array2,
    steps: Array1,
    preconditioner: Array3,
    reach: Array1,
    exchange: int,
    evaluate: int,
    loss: Loss,
    features: Array4,
    responses: Array3,
    batch: Array4,
    path: Array4,
    changes: Array4,
) -> None:
    """Run one round for each step size.

    buffer: x then y, as (d, lane) each, for the hosted agents and then the ghosts. gradient: g_old.
    preconditioner: P as (d, d, lane), or empty for the identity.
    exchange, evaluate: the ids of Python functions of the round, or 0. The first refreshes the ghosts.
    The second fills ``batch`` (sample, agent, d, lane) with gradients; without it they come from ``loss``.
    Records x in path[1:] (round, agent, d, lane), and g − g_old in as many ``changes`` as there are.
    """
    size, agents, dim, lanes = batch.shape
    width, state = dim * lanes, buffer.reshape(len(buffer), 2, dim, lanes)
    mixed, moves = (
        scratch(agents * 2 * width).reshape(agents, -1),
        scratch(agents * width).reshape(1, agents, dim, lanes),
    )
    curvatures, squares = scratch(size * agents * lanes).reshape(size, agents, lanes), scratch(lanes)
    new, points = batch.reshape(size, agents, width), path.reshape(len(path), agents, width)
    deltas, flat_moves = changes.reshape(len(changes), agents, width), moves.reshape(agents, width)
    matrix, y = preconditioner.reshape(1, len(preconditioner), dim, lanes), np.uintp(width)
    for t in range(len(steps)):
        if exchange:
            call_python(exchange, t)
        mix(mixing, buffer, mixed)

        step = steps[t]
        if preconditioner.size and state.shape[3] == 1 and moves.shape[3] == 1:
            if dim < 8:
                _multiply(matrix, state, moves, squares, 1)
            else:
                np.dot(buffer[:agents, width:].copy(), preconditioner.reshape(dim, dim), flat_moves)
            _shorten(reach, step, state, moves, squares, 1)
        elif preconditioner.size:
            _multiply(matrix, state, moves, squares, lanes)
            _shorten(reach, step, state, moves, squares, lanes)
        for a in range(agents):
            for c in range(y):
                move = flat_moves[a, c] if preconditioner.size else buffer[a, y + c]
                points[t + 1, a, c] = mixed[a, c] - step * move

        if evaluate:
            call_python(evaluate, t)
        else:
            first, stop = t * size, (t + 1) * size
            differentiate(loss, features[first:stop], responses[first:stop], path[t + 1 : t + 2], batch, curvatures)
        r = min(t, len(deltas) - 1)
        for a in range(agents):
            for s in range(1, size):
                for c in range(y):
                    new[0, a, c] += new[s, a, c]
            for c in range(y):
                g = new[0, a, c] * (1 / size)
                deltas[r, a, c], gradient[a, c] = g - gradient[a, c], g
            for c in range(y):
                buffer[a, c], buffer[a, y + c] = points[t + 1, a, c], mixed[a, y + c] + deltas[r, a, c]
