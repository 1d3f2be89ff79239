"""The estimate, by Newton's method along the graph or by one online pass, and the reason when there is none."""

from typing import Any

import numpy as np

from dsgt_mpi.arrays import Array1
from dsgt_mpi.errors import NoRegionError
from dsgt_mpi.inference import newton
from dsgt_mpi.inference.linalg import invert
from dsgt_mpi.sites.labels import listing
from dsgt_mpi.sites.objective import Objective

TOLERANCE, ONLINE_TOLERANCE = 1e-5, 0.9
"""In standard errors, over all terms together."""
TOO_FAR = f"one pass ends over {ONLINE_TOLERANCE} standard errors from the pooled fit; omit --online"


def solve(objective: Objective, settings: dict[str, Any]) -> newton.Solution:
    family, outcome = objective.family, objective.moments[1]
    if not np.isfinite(outcome):
        raise NoRegionError("no estimate: the outcome is too large to add up; rescale it")
    if not family.low < outcome < family.high:
        raise NoRegionError(f"no estimate exists: the outcome is {outcome:g} in every row of every site")
    if not settings["online"]:
        return _repeated(objective, settings["max_passes"])

    from dsgt_mpi.sites.online import one_pass  # loads the kernels

    point = one_pass(objective, max(settings["min_cell"], 1), settings["seed"])
    solution = newton.solve(objective.totals, point[None], ONLINE_TOLERANCE, max_passes=1)  # only measures
    if not solution.converged[0]:
        _repeated(objective, settings["max_passes"])  # names the terms, if no estimate exists
        raise NoRegionError(TOO_FAR)
    return solution


def _repeated(objective: Objective, max_passes: int) -> newton.Solution:
    family, (weight, outcome, *_) = objective.family, objective.moments
    solution = newton.solve(objective.totals, objective.start()[None], TOLERANCE, max_passes)
    gradient, hessian, _ = (total[0] for total in solution.totals)
    if not all(np.isfinite(total).all() for total in solution.totals):
        raise NoRegionError(
            "no estimate: the sums overflow; check the scale of the outcome, and that the offset is a log"
        )

    # Under separation the curvature fades along with the gradient, so each step still moves whole rows' predictors.
    inverse, definite = invert(hessian)
    step = -inverse @ gradient
    settled = definite and (not family.ratio or objective.rows * (step @ step) < 1e-2)
    if solution.converged[0] and settled:
        return solution
    flat = np.linalg.eigvalsh(hessian)[0] < 1e-8 * weight * family.derivatives(family.link(outcome), outcome)[1]
    moving = _moving_terms(objective, step if step.any() else solution.point[0])
    if flat:
        raise NoRegionError(
            f"no estimate exists, because of separation: these terms predict some outcomes perfectly, so their "
            f"coefficients grow without bound: {moving}; leave them out, merge rare levels, or pass --ridge"
        )
    raise NoRegionError(f"no convergence in {solution.passes} passes (see --max-passes); still moving: {moving}")


def _moving_terms(objective: Objective, step: Array1) -> str:
    """Those that change the linear predictor most, the largest first."""
    factor = np.linalg.inv(objective.transform)
    centred = objective.terms[0] == "Intercept" and len(factor) > 1
    effects = np.abs(objective.transform @ step) * np.linalg.norm(factor[int(centred) :], axis=0)
    return listing([objective.terms[i] for i in np.argsort(-effects) if effects[i] >= 0.05 * effects.max()])
