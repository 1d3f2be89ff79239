"""Dot products, and sums of powers and of outer products, for arrays of shape (sample, agent, d, lane)."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Array3, Array4
from dsgt_mpi.core.compiled import inline, kernel, reordered, scratch
from dsgt_mpi.core.linalg import gram

_UNWEIGHTED = np.empty((0, 0, 0))


@reordered
def lane_dots(left: Array4, at: tuple[int, int], right: Array4, to: tuple[int, int], out: Array1, lanes: int) -> None:
    """The dot product of left[at] and right[to], both (d, lane), in each lane."""
    (a, b), (c, e), dim = at, to, left.shape[2]
    if lanes == 1:
        total = 0.0
        for j in range(dim):
            total += left[a, b, j, 0] * right[c, e, j, 0]
        out[0] = total
        return
    odd = dim % 4
    for j in range(odd):
        for lane in range(lanes):
            out[lane] = (out[lane] if j else 0.0) + left[a, b, j, lane] * right[c, e, j, lane]
    for j in range(odd, dim, 4):  # four terms for each load and store of the sum
        for lane in range(lanes):
            total = out[lane] if j else 0.0
            for k in range(4):
                total += left[a, b, j + k, lane] * right[c, e, j + k, lane]
            out[lane] = total


def add_products(total: Array, values: Array, weights: Array = _UNWEIGHTED, ridge: float = 0.0) -> None:
    """total (agent, d, d, lane) += Σ weight · value valueᵀ + ridge · I, with weights (sample, agent, lane) ≥ 0."""
    _, agents, dim, lanes = values.shape
    if dim <= (40 if lanes >= 8 else 6):
        _add_products(total, values, weights, ridge)
        return
    roots = np.sqrt(weights)
    for a in range(agents):
        for lane in range(lanes):
            rows = values[:, a, :, lane]
            total[a, :, :, lane] += gram(rows * roots[:, a, lane, None] if weights.size else rows.copy())
    total.reshape(agents, dim * dim, lanes)[:, :: dim + 1] += ridge


@inline
def _add_lanes(
    total: Array4, values: Array4, weights: Array3, ridge: float, lower: Array3, left: Array2, lanes: int
) -> None:
    count, agents, dim, _ = values.shape
    for a in range(agents):
        for s in range(0, count, 4):  # four samples for each load and store of a sum
            t, u, v = min(s + 1, count - 1), min(s + 2, count - 1), min(s + 3, count - 1)
            for i in range(dim):
                for k in range(4):
                    if s + k >= count:
                        for lane in range(lanes):
                            left[k, lane] = 0.0
                    elif weights.size:
                        for lane in range(lanes):
                            left[k, lane] = weights[s + k, a, lane] * values[s + k, a, i, lane]
                    else:
                        for lane in range(lanes):
                            left[k, lane] = values[s + k, a, i, lane]
                for j in range(i + 1):
                    for lane in range(lanes):
                        lower[i, j, lane] = (
                            (lower[i, j, lane] if s else 0.0)
                            + left[0, lane] * values[s, a, j, lane]
                            + left[1, lane] * values[t, a, j, lane]
                            + left[2, lane] * values[u, a, j, lane]
                            + left[3, lane] * values[v, a, j, lane]
                        )
        for i in range(dim):
            for j in range(dim):
                row, column, extra = max(i, j), min(i, j), ridge * (i == j)
                for lane in range(lanes):
                    total[a, i, j, lane] += lower[row, column, lane] + extra


@kernel
def _add_products(total: Array4, values: Array4, weights: Array3, ridge: float) -> None:
    _, _, dim, lanes = values.shape
    lower, left = scratch(dim * dim * lanes).reshape(dim, dim, lanes), scratch(4 * lanes).reshape(4, lanes)
    if lanes == 1:  # a constant, so that the loops over lanes compile away
        _add_lanes(total, values, weights, ridge, lower, left, 1)
    else:
        _add_lanes(total, values, weights, ridge, lower, left, lanes)


@kernel
def add_powers(first: Array3, fourth: Array3, values: Array4, centre: Array3) -> None:
    """Add the values to ``first``, take ``centre`` from them in place, and add their fourth powers to ``fourth``."""
    flat, first, fourth, centre = values.reshape(len(values), -1), first.ravel(), fourth.ravel(), centre.ravel()
    for s in range(len(flat)):
        for i in range(len(centre)):
            first[i] += flat[s, i]
            flat[s, i] -= centre[i]
            fourth[i] += flat[s, i] ** 4
