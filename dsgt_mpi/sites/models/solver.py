"""The estimate, by Newton's method along the graph or by one online pass, and the reason when there is none."""

from typing import Any

import numpy as np

from dsgt_mpi.core import newton
from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.core.errors import NoRegionError
from dsgt_mpi.core.linalg import invert
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.models.whitening import COLLINEAR, towards_identity
from dsgt_mpi.sites.reading.labels import listing

TOLERANCE, ONLINE_TOLERANCE = 1e-5, 0.9
"""In standard errors, over all terms together."""
FLAT = 1e-8
"""A direction with less of the usual curvature has rows that are predicted all but perfectly."""
WHITE_PASSES = 50
"""A fit that needs more in white columns is stuck on rounding, or separated."""
TOO_FAR = f"one pass ends over {ONLINE_TOLERANCE} standard errors from the pooled fit; omit --online"
TOO_EXTREME = "some rows are predicted so nearly perfectly that one pass cannot be checked; omit --online"


def solve(objective: Objective, settings: dict[str, Any]) -> newton.Solution:
    family, outcome = objective.family, objective.moments[1]
    if not np.isfinite(outcome):
        raise NoRegionError("no estimate: the outcome is too large to add up; rescale it")
    if not family.low < outcome < family.high:
        raise NoRegionError(f"no estimate exists: the outcome is {outcome:g} in every row of every site")
    if not settings["online"]:
        return _repeated(objective, settings["max_passes"])

    from dsgt_mpi.sites.models.online import one_pass  # loads the kernels

    point = one_pass(objective, max(settings["min_cell"], 1), settings["seed"])
    solution = newton.solve(objective.totals, point[None], ONLINE_TOLERANCE, max_passes=1)  # only measures
    hessian = solution.totals.hessian[0]
    sound = np.isfinite(hessian).all() and _is_sharp(hessian) and not _is_flat(objective, hessian)
    if not (solution.converged[0] and sound):
        _repeated(objective, settings["max_passes"])  # names the terms, if no estimate exists
        raise NoRegionError(TOO_EXTREME if solution.converged[0] else TOO_FAR)
    return solution


def _repeated(objective: Objective, max_passes: int) -> newton.Solution:
    solution = newton.solve(objective.totals, objective.start()[None], TOLERANCE, min(max_passes, WHITE_PASSES))
    gradient, hessian, scatter = (total[0] for total in solution.totals)
    if not all(np.isfinite(total).all() for total in solution.totals):
        raise NoRegionError(
            "no estimate: the sums overflow; check the scale of the outcome, and that the offset is a log"
        )

    # Under separation the curvature fades along with the gradient, so each step still moves whole rows' predictors.
    inverse, definite = invert(hessian)
    step = -inverse @ gradient
    linear = not objective.family.ratio
    settled = solution.converged[0] and definite and (linear or objective.rows * (step @ step) < 1e-2)
    if settled and (linear or (_is_sharp(hessian) and invert(scatter)[1])):
        return solution

    # Both read the white columns, which `_refined` replaces.
    flat = _is_flat(objective, hessian)
    moving = _moving_terms(objective, step if step.any() else solution.point[0])
    if solution.passes < max_passes:
        solution, supported = _refined(objective, solution, max_passes)
        if solution.converged[0] and supported:
            return solution
    if flat:
        raise NoRegionError(
            f"no estimate exists, because of separation: these terms predict some outcomes perfectly, so their "
            f"coefficients grow without bound: {moving}; leave them out, merge rare levels, or pass --ridge"
        )
    raise NoRegionError(f"no convergence in {solution.passes} passes (see --max-passes); still moving: {moving}")


def _usual_curvature(objective: Objective) -> float:
    """Along any white column, if every row were predicted by the mean outcome."""
    family, (weight, outcome, *_) = objective.family, objective.moments
    return float(weight * family.derivatives(family.link(outcome), outcome)[1])


def _is_flat(objective: Objective, hessian: Array2) -> bool:
    return bool(np.linalg.eigvalsh(hessian)[0] < FLAT * _usual_curvature(objective))


def _is_sharp(hessian: Array2) -> bool:
    """Whether rounding leaves enough of its digits."""
    return towards_identity(hessian)[1]


def _refined(objective: Objective, solution: newton.Solution, max_passes: int) -> tuple[newton.Solution, bool]:
    """Go on in columns whitened by the curvature. Also says whether the rows, not rounding, determine the estimate.

    One extreme value, in a row that is predicted perfectly, makes its column as flat as separation does, and rounding
    hides what the other rows say. In these columns they show again. Under separation there are no such rows.
    """
    basis, norms = np.eye(len(objective.terms)), np.linalg.norm(np.linalg.inv(objective.transform), axis=0)
    step, _ = towards_identity(solution.totals.hessian[0])
    while True:
        objective.change_columns(step)
        basis, point, passes = basis @ step, np.linalg.solve(step, solution.point[0]), solution.passes
        solution = newton.solve(objective.totals, point[None], TOLERANCE, max_passes - passes)
        solution = solution._replace(passes=passes + solution.passes)
        step, sharp = towards_identity(solution.totals.hessian[0])
        if sharp or solution.passes >= max_passes:
            break

    usual = _usual_curvature(objective)
    if np.linalg.norm(basis @ step, 2) ** 2 * FLAT * usual < 1:  # nothing is flat
        return solution, True
    # As in whitening: beyond COLLINEAR, the gradients in some direction are only rounding.
    shares = np.abs(objective.transform @ towards_identity(solution.totals.scatter[0])[0]) * norms[:, None]
    return solution, bool(shares.max() * np.sqrt(usual * objective.moments[0] / objective.rows) < COLLINEAR)


def _moving_terms(objective: Objective, step: Array1) -> str:
    """Those that change the linear predictor most, the largest first."""
    factor = np.linalg.inv(objective.transform)
    centred = objective.terms[0] == "Intercept" and len(factor) > 1
    effects = np.abs(objective.transform @ step) * np.linalg.norm(factor[int(centred) :], axis=0)
    return listing([objective.terms[i] for i in np.argsort(-effects) if effects[i] >= 0.05 * effects.max()])
