"""The recursion, compiled. For each agent i, with g its gradient on a new sample at the new x:

x ← Σ_j a_ij x_j − α P y
y ← Σ_j a_ij y_j + g − g_old
"""

import numpy as np

from dsgt_mpi.comm.network import Mixing
from dsgt_mpi.core.arrays import Array1, Array2, Array3, Array4
from dsgt_mpi.core.compiled import call_python, kernel, scratch
from dsgt_mpi.engine.mixing import mix
from dsgt_mpi.engine.preconditioning import precondition
from dsgt_mpi.problems.derivatives import Loss, differentiate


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
    mixed = scratch(agents * 2 * width).reshape(agents, -1)
    moves = scratch(agents * width).reshape(1, agents, dim, lanes)
    curvatures, spare = scratch(size * agents * lanes).reshape(size, agents, lanes), scratch(lanes)
    new, points = batch.reshape(size, agents, width), path.reshape(len(path), agents, width)
    deltas, flat_moves = changes.reshape(len(changes), agents, width), moves.reshape(agents, width)
    matrix = preconditioner.reshape(1, len(preconditioner), dim, lanes)
    y = np.uintp(width)  # where y starts in a row; unsigned, so that indexing needs no test for a negative
    for t in range(len(steps)):
        if exchange:
            call_python(exchange, t)
        mix(mixing, buffer, mixed)

        step = steps[t]
        if preconditioner.size:
            precondition(matrix, reach, step, state, moves, spare)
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
