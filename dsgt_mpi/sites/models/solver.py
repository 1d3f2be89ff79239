"""The estimate, by Newton's method on sums over all sites, and the reason when there is none.

A pass needs only the gradient and the Hessian: a step is judged by the slope and the curvature at its end.
"""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.core.errors import NoRegionError
from dsgt_mpi.sites.models.objective import Objective, Totals
from dsgt_mpi.sites.models.whitening import COLLINEAR, SHARP, is_definite, shifted, towards_identity, unit_diagonal
from dsgt_mpi.sites.reading.labels import listing

TOLERANCE = 1e-6
"""The root mean square change in the linear predictor that a last step may make. The error left is about its square."""
ROW_TOLERANCE = 3e-3
"""The same for all rows together, whatever their curvature. Under separation each step moves some rows by 1."""
FLAT = 1e-8
"""A direction with less of the usual curvature has rows that are predicted all but perfectly."""
FIRST_PASSES = 50
"""A fit that needs more in its first columns is stuck on rounding, or separated."""
MAX_ADJUSTMENTS = 60
"""Of a parameter beside the coefficients. Each may change it by a factor of e."""


class Solution(NamedTuple):
    point: Array1
    hessian: Array2
    step: Array1
    """Newton's step from where the Hessian was taken. A point that has converged includes it."""
    converged: bool
    passes: int


def solve(objective: Objective, max_passes: int) -> Solution:
    start = objective.start()
    solution = _solve_from(objective, start, objective.first_totals(start), max_passes)
    for _ in range(MAX_ADJUSTMENTS):
        if not objective.adjust(solution.point):
            return solution
        again = _solve_from(objective, solution.point, objective.totals(solution.point), max_passes)
        solution = again._replace(passes=solution.passes + 1 + again.passes)
    raise NoRegionError("no estimate: the dispersion does not settle; try --family poisson")


def solve_scaled(matrix: Array2, vector: Array1) -> Array1:
    """matrix⁻¹ vector, alike in any units, and finite even if the matrix is singular."""
    unit, scale = unit_diagonal(matrix)
    return np.linalg.solve(shifted(unit), vector / scale) / scale


def is_sound(objective: Objective, hessian: Array2) -> bool:
    """Whether a Hessian shows that the rows, and not rounding, determine the estimate."""
    return objective.linear or (_is_sharp(hessian) and not _is_flat(objective, hessian))


def _solve_from(objective: Objective, start: Array1, totals: Totals, max_passes: int) -> Solution:
    solution = _newton(objective, start, totals, min(max_passes, FIRST_PASSES))
    if solution.converged and is_sound(objective, solution.hessian):
        return solution

    # Both read the columns that `_refined` replaces.
    flat = _is_flat(objective, solution.hessian)
    moving = _moving_terms(objective, solution.point if solution.converged else solution.step)
    if solution.passes < max_passes:
        solution = _refined(objective, solution, max_passes)
        if solution.converged and (not flat or _is_supported(objective, solution)):
            return solution
    if flat:
        raise NoRegionError(
            f"no estimate exists, because of separation: these terms predict some outcomes perfectly, so their "
            f"coefficients grow without bound: {moving}; leave them out, merge rare levels, or pass --ridge"
        )
    raise NoRegionError(f"no convergence in {solution.passes} passes (see --max-passes); still moving: {moving}")


@np.errstate(all="ignore")  # a trial point may overflow, and is then refused
def _newton(objective: Objective, point: Array1, totals: Totals, max_passes: int) -> Solution:
    (gradient, hessian), passes = totals, 1
    if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
        raise NoRegionError(
            "no estimate: the sums overflow; check the scale of the outcome, and that the offset is a log"
        )
    step, refusals = -solve_scaled(hessian, gradient), 0
    while True:
        descent = -float(gradient @ step)
        if not refusals and _is_last(objective, step, descent, passes):
            return Solution(point + step, hessian, step, True, passes)
        if passes >= max_passes:
            return Solution(point, hessian, step, False, passes)

        (new_gradient, new_hessian), passes = objective.totals(point + step), passes + 1
        slope = new_gradient @ step
        overshot_mildly = slope <= descent / 2 and step @ new_hessian @ step >= step @ hessian @ step / 4
        if np.isfinite(new_hessian).all() and (objective.linear or slope <= 0 or overshot_mildly):
            point, gradient, hessian = point + step, new_gradient, new_hessian
            step, refusals = -solve_scaled(hessian, gradient), 0
        else:
            refusals += 1
            step = step / 2**refusals


def _is_last(objective: Objective, step: Array1, descent: float, passes: int) -> bool:
    if objective.linear:
        return passes > 1  # the first step is exact, and the second removes its rounding
    moved = objective.rows * (step @ objective.columns.square @ step)
    return bool(descent < TOLERANCE**2 * objective.usual_curvature() and moved < ROW_TOLERANCE**2)


def _is_flat(objective: Objective, hessian: Array2) -> bool:
    return not is_definite(hessian - FLAT * objective.usual_curvature() * objective.columns.square)


def _is_sharp(hessian: Array2) -> bool:
    """Whether rounding leaves enough of its digits."""
    return is_definite(unit_diagonal(hessian)[0] - np.eye(len(hessian)) / SHARP**2 / len(hessian))


def _refined(objective: Objective, solution: Solution, max_passes: int) -> Solution:
    """Go on in columns whitened by the curvature.

    One extreme value, in a row that is predicted perfectly, makes its column as flat as separation does, and rounding
    hides what the other rows say. In these columns they show again. Under separation there are no such rows.
    """
    dense = objective.columns.basis.columns
    while True:
        point, block = solution.point.copy(), solution.hessian[np.ix_(dense, dense)]
        if len(dense) and is_definite(shifted(unit_diagonal(block)[0])):
            change = towards_identity(block)[0]
            objective.columns.change(change)
            point[dense] = np.linalg.solve(change, point[dense])
        again = _newton(objective, point, objective.totals(point), max_passes - solution.passes)
        solution = again._replace(passes=solution.passes + again.passes)
        if _is_sharp(solution.hessian) or objective.columns.has_factors or solution.passes >= max_passes:
            return solution


def _is_supported(objective: Objective, solution: Solution) -> bool:
    """As in whitening: beyond `COLLINEAR`, the rows' gradients in some direction are only rounding."""
    columns = objective.columns
    if columns.ridge.any():
        return True
    if not _is_sharp(solution.hessian):
        return False
    scatter = objective.scatter(solution.point)
    shares = np.abs(columns.basis.times(towards_identity(scatter)[0])) * columns.norms[:, None]
    usual_gradient = np.sqrt(objective.usual_curvature() * columns.weight / objective.observations)
    return bool(shares.max() * usual_gradient < COLLINEAR)


def _moving_terms(objective: Objective, step: Array1) -> str:
    """Those that change the linear predictor most, the largest first."""
    columns, terms = objective.columns, objective.terms
    inverse = columns.basis.transposed
    inverse.block = np.linalg.inv(inverse.block)
    square = inverse.sandwich(columns.square)
    spread = np.diag(square).copy()
    if terms[0] == "Intercept" and len(terms) > 1:
        spread -= square[0] ** 2 / square[0, 0]
    effects = np.abs(columns.basis.times(step)) * np.sqrt(np.maximum(spread, 0))
    return listing([terms[i] for i in np.argsort(-effects) if effects[i] >= 0.05 * effects.max()])
