"""The recursion, compiled. For each agent i, with g its gradient on a new sample at the new x:

x ← Σ_j a_ij x_j − α P y
y ← Σ_j a_ij y_j + g − g_old
"""

import numpy as np

from dsgt_mpi.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.compiled import call_python, inline, kernel
from dsgt_mpi.network.network import Mixing
from dsgt_mpi.problems.kernels import Loss, differentiate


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
def _precondition(matrix: Array3, reach: Array1, step: float, state: Array4, moves: Array3, lanes: int) -> None:
    """moves = P y, shortened where step² · yᵀP y is over ``reach``."""
    agents, dim, _ = moves.shape
    factors = np.empty(lanes)
    by_blas = lanes == 1 and dim >= 8
    if by_blas:
        trackers = np.ascontiguousarray(state[:agents, 1, :, 0])
        np.dot(trackers, matrix.reshape(dim, dim), moves.reshape(agents, dim))
    for a in range(agents):
        for i in range(dim):
            for j in range(0 if by_blas else dim):
                for lane in range(lanes):
                    moves[a, i, lane] = (moves[a, i, lane] if j else 0.0) + matrix[i, j, lane] * state[a, 1, j, lane]
            for lane in range(lanes):
                factors[lane] = (factors[lane] if i else 0.0) + moves[a, i, lane] * state[a, 1, i, lane]
        for lane in range(lanes):
            if step * step * factors[lane] > reach[lane]:
                for i in range(dim):
                    moves[a, i, lane] *= np.sqrt(reach[lane] / factors[lane]) / step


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
    Records x in path[1:] (round, agent, d, lane), and g − g_old in ``changes``.
    """
    size, agents, dim, lanes = batch.shape
    width, state = dim * lanes, buffer.reshape(len(buffer), 2, dim, lanes)
    mixed, moves, curvatures = (
        np.empty((agents, 2 * width)),
        np.empty((agents, dim, lanes)),
        np.empty((size, agents, lanes)),
    )
    new, points = batch.reshape(size, agents, width), path.reshape(len(path), agents, width)
    deltas, flat_moves = changes.reshape(len(changes), agents, width), moves.reshape(agents, width)
    y = np.uintp(width)
    for t in range(len(steps)):
        if exchange:
            call_python(exchange, t)
        mix(mixing, buffer, mixed)

        step = steps[t]
        if preconditioner.size and lanes == 1:
            _precondition(preconditioner, reach, step, state, moves, 1)
        elif preconditioner.size:
            _precondition(preconditioner, reach, step, state, moves, lanes)
        for a in range(agents):
            for c in range(y):
                move = flat_moves[a, c] if preconditioner.size else buffer[a, y + c]
                points[t + 1, a, c] = mixed[a, c] - step * move

        if evaluate:
            call_python(evaluate, t)
        else:
            first, stop = t * size, (t + 1) * size
            differentiate(loss, features[first:stop], responses[first:stop], path[t + 1 : t + 2], batch, curvatures)
        for a in range(agents):
            for s in range(1, size):
                for c in range(y):
                    new[0, a, c] += new[s, a, c]
            for c in range(y):
                g = new[0, a, c] * (1 / size)
                deltas[t, a, c], gradient[a, c] = g - gradient[a, c], g
            for c in range(y):
                buffer[a, c], buffer[a, y + c] = points[t + 1, a, c], mixed[a, y + c] + deltas[t, a, c]
