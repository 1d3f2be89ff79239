"""One round of mixing: the weighted sum of each agent's neighbours, compiled."""

import numpy as np

from dsgt_mpi.comm.network import Mixing
from dsgt_mpi.core.arrays import Array2
from dsgt_mpi.core.compiled import kernel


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
