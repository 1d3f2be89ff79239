"""The correction x − H⁻¹G, repeated on fixed samples until it stops moving. It serves the warm-up and `fit`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.linalg import apply, diagonal, invert, quadratic, root

ROUNDING = 1e-13
"""A relative step this short is rounding in the gradient, which is all that a perfect fit leaves."""
RAISE, RELAX = 4, 5
"""The damping's factors after a refused and an accepted step. They differ, so that it cannot cycle."""
NEGLIGIBLE = 1e-3
"""Damping that shortens the step by less than this share is dropped, so that convergence is quadratic."""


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


Review = Callable[[Array, Array, Totals, Mask], Array]
"""From the points, the steps just tried, the totals at the points and whether each step is acceptable:
the share of each step to take. A share of 0 gives that problem up."""


@np.errstate(all="ignore")  # a trial point may overflow, and is then refused
def solve(
    evaluate: Callable[[Array], Totals],
    start: Array,
    tolerance: float | Array,
    max_passes: int,
    review: Review | None = None,
) -> Solution:
    """Minimise sums from ``start`` (problems, d), until the error is ``tolerance`` standard errors.

    Steps are damped as (H + μ S)⁻¹ G. S has the gradient's units, and stays informative where H vanishes.
    No loss value is needed: a step is judged by the slope and the curvature at its end. That is enough for
    convex sums, and others need a ``review``.
    Under separation every gradient points the same way, so the error never falls below one standard error.
    """
    point, totals, passes = start.copy(), evaluate(start), 1
    damping = np.where(invert(totals.hessian)[1], 0.0, 1.0)
    converged, given_up = np.zeros((2, len(point)), bool)
    while True:
        gradient, hessian, scatter = totals
        if review:
            damping = _convex_damping(damping, totals)
        step = -apply(invert(hessian + damping[:, None, None] * scatter)[0], gradient)
        converged |= quadratic(invert(scatter)[0], gradient) <= tolerance**2
        only_rounding = quadratic(hessian, step) < ROUNDING**2 * np.vecdot(diagonal(hessian), point**2)
        converged |= (damping == 0) & only_rounding
        if (converged | given_up).all() or passes >= max_passes:
            return Solution(point, totals, converged & ~given_up, passes)

        step[converged | given_up] = 0
        trial, passes = evaluate(point + step), passes + 1
        accept = _acceptable(totals, trial, step)
        if review:
            share = review(point, step, totals, accept)
            given_up |= share == 0
            if (share < 1).any():
                step *= share[:, None]
                damping /= np.where(given_up, 1, share)
                trial = evaluate(point + step)

        resistance = np.maximum(quadratic(hessian, step), -np.vecdot(gradient, step))
        point[accept] += step[accept]
        for kept, new in zip(totals, trial, strict=True):
            kept[accept] = new[accept]
        halving = np.nan_to_num(resistance / quadratic(scatter, step), posinf=1)  # the damping that halves this step
        relaxed = np.where(invert(hessian)[1] & (damping < NEGLIGIBLE * halving), 0, damping / RELAX)
        damping = np.where(accept, relaxed, np.maximum(RAISE * damping, halving))


def _convex_damping(damping: Array, totals: Totals) -> Array:
    """Enough to outweigh any negative curvature, which would otherwise make the step endless."""
    concave = ~invert(totals.hessian)[1]
    if not concave.any():
        return damping
    whitening = root(invert(totals.scatter[concave])[0])
    relative = np.nan_to_num(whitening.mT @ totals.hessian[concave] @ whitening, posinf=0, neginf=0)
    least = np.zeros_like(damping)
    least[concave] = -2 * np.linalg.eigvalsh(relative)[:, 0]
    return np.maximum(damping, least)


def _acceptable(totals: Totals, trial: Totals, step: Array) -> Mask:
    """Whether the step ends downhill, or only mildly uphill where the loss has kept some of its curvature."""
    descent, slope = -np.vecdot(totals.gradient, step), np.vecdot(trial.gradient, step)
    curvature = quadratic(totals.hessian, step)
    finite = np.isfinite(trial.hessian + trial.scatter).all(axis=(1, 2))
    overshot_mildly = (slope <= descent / 2) & (quadratic(trial.hessian, step) >= curvature / 4) & (curvature > 0)
    return finite & ((slope <= 0) | overshot_mildly)
