"""The correction x − H⁻¹G, repeated on fixed samples until it stops moving. It serves the warm-up and `fit`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import apply, diagonal, invert, quadratic


class Totals(NamedTuple):
    """Sums over every agent's samples at one point. The first axis holds independent problems."""

    gradient: Array
    hessian: Array
    scatter: Array
    """Σ g gᵀ, not centred."""


class Solution(NamedTuple):
    point: Array
    totals: Totals
    converged: Mask
    passes: int


@np.errstate(all="ignore")  # a trial point may overflow, and is then refused
def solve(evaluate: Callable[[Array], Totals], start: Array, tolerance: float | Array, max_passes: int) -> Solution:
    """Minimise convex sums from ``start`` (problems, d), until the error is ``tolerance`` standard errors.

    Steps are damped as (H + μ S)⁻¹ G. S has the gradient's units, and stays informative where H vanishes.
    No loss value is needed: a step is judged by the slope and the curvature at its end.
    Under separation every gradient points the same way, so the error never falls below one standard error.
    """
    point, totals, passes = start.copy(), evaluate(start), 1
    damping = np.where(invert(totals.hessian)[1], 0.0, 1.0)
    converged = np.zeros(len(point), bool)
    while True:
        gradient, hessian, scatter = totals
        step = -apply(invert(hessian + damping[:, None, None] * scatter)[0], gradient)
        converged |= quadratic(invert(scatter)[0], gradient) <= tolerance**2
        # With a perfect fit, only rounding is left in the gradient.
        converged |= (damping == 0) & (quadratic(hessian, step) < 1e-26 * np.vecdot(diagonal(hessian), point**2))
        if converged.all() or passes >= max_passes:
            return Solution(point, totals, converged, passes)

        step[converged] = 0
        trial, passes = evaluate(point + step), passes + 1
        descent, slope = -np.vecdot(gradient, step), np.vecdot(trial.gradient, step)
        curvature = quadratic(hessian, step)
        finite = np.isfinite(trial.hessian + trial.scatter).all(axis=(1, 2))
        overshot_mildly = (slope <= descent / 2) & (quadratic(trial.hessian, step) >= curvature / 4) & (curvature > 0)
        accept = finite & ((slope <= 0) | overshot_mildly)

        point[accept] += step[accept]
        for kept, new in zip(totals, trial, strict=True):
            kept[accept] = new[accept]
        halving = np.nan_to_num(np.maximum(curvature, descent) / quadratic(scatter, step), posinf=1)
        relaxed = np.where(damping < 1e-3 * halving * invert(hessian)[1], 0, damping / 5)
        damping = np.where(accept, relaxed, np.maximum(4 * damping, halving))
