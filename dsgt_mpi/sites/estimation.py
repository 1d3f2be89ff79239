"""From the sites' rows to the estimates and their errors, in the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.errors import NoRegionError
from dsgt_mpi.sites.models import covariance, solver
from dsgt_mpi.sites.models.covariance import Errors, Method
from dsgt_mpi.sites.models.design import Design
from dsgt_mpi.sites.models.families import FAMILIES
from dsgt_mpi.sites.models.glm import GeneralisedLinear
from dsgt_mpi.sites.models.objective import Goodness, Objective
from dsgt_mpi.sites.models.rows import Rows
from dsgt_mpi.sites.models.solver import Solution
from dsgt_mpi.sites.options import FitOptions
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.site_data import SiteData

ONLINE_TOLERANCE = 0.9
"""In standard errors. An estimate that far from the pooled fit is hardly nearer to it than the truth is."""
TOO_FAR = f"one pass ends over {ONLINE_TOLERANCE} standard errors from the pooled fit; omit --online"
TOO_EXTREME = "some rows are predicted so nearly perfectly that one pass cannot be checked; omit --online"


@dataclass
class Estimates:
    objective: Objective
    solution: Solution
    errors: Errors
    goodness: Goodness

    @property
    def estimate(self) -> Array1:
        return self.objective.columns.basis.times(self.solution.point)

    @property
    def std_error(self) -> Array1:
        return np.sqrt(np.abs(np.diag(self.errors.covariance)))

    @property
    def optimisation_error(self) -> float:
        step = np.abs(self.objective.columns.basis.times(self.solution.step))
        return float(np.max(step / np.where(self.std_error > 0, self.std_error, np.inf)))


def rows_of(sites: list[SiteData], pool: Pool, options: FitOptions, counts_trials: bool) -> list[Rows]:
    """``counts_trials`` says that the formula gave events and non-events. Otherwise whole weights may be the trials."""
    weights_are_trials = False
    if options.family == "binomial" and options.weights and not counts_trials:
        own = np.any([((site.outcome % 1).any(), (site.weights % 1).any()) for site in sites], axis=0)
        proportions, fractional_weights = pool.total(own)[0]
        weights_are_trials = bool(proportions and not fractional_weights)
    converted = []
    for site in sites:
        weights = site.weights * site.frequency if options.weights else site.frequency
        copies = weights if weights_are_trials else site.frequency
        rows = Rows(site.design, weights, copies, site.clusters, site.outcome, site.offset)
        grouped = counts_trials or weights_are_trials
        converted.append(replace(rows, grouped=grouped, strata=site.strata, start=site.start, stop=site.stop))
    return converted


def estimate(sites: list[Rows], pool: Pool, terms: list[str], options: FitOptions, method: Method) -> Estimates:
    """May overwrite the sites' designs."""
    objective = objective_of(sites, pool, terms, options)
    solution = _one_pass(objective, options) if options.online else solver.solve(objective, options.max_passes)
    goodness = objective.goodness(solution.point)
    errors = covariance.estimate(objective, solution, method, goodness.dispersion)
    found = Estimates(objective, solution, errors, goodness)
    if options.online and found.optimisation_error > ONLINE_TOLERANCE:
        raise NoRegionError(TOO_FAR)
    return found


def objective_of(sites: list[Rows], pool: Pool, terms: list[str], options: FitOptions) -> Objective:
    """In well-conditioned columns. Refuses collinear terms."""
    if options.online:  # gradient tracking starts well only if all columns are orthonormal
        sites = [replace(site, design=Design.of(site.design.toarray())) for site in sites]
    ridge = np.array([0.0 if term == "Intercept" else options.ridge for term in terms])
    objective = FAMILIES[options.family](sites, pool, terms, ridge)
    objective.columns.whiten(always=options.online)
    return objective


@np.errstate(all="ignore")
def _one_pass(objective: Objective, options: FitOptions) -> Solution:
    """A second pass leaves the estimate alone, and measures how far it is from the pooled fit."""
    from dsgt_mpi.sites.models.online import one_pass  # loads the kernels

    assert isinstance(objective, GeneralisedLinear)
    point = one_pass(objective, max(options.min_cell, 1), options.seed)
    gradient, hessian = objective.totals(point)
    problem = TOO_EXTREME
    if np.isfinite(hessian).all() and solver.is_sound(objective, hessian):
        # In HC0's standard errors, over all terms together. Under separation it is never below 1.
        scatter = objective.scatter(point)
        if objective.linear or gradient @ solver.solve_scaled(scatter, gradient) <= ONLINE_TOLERANCE**2:
            return Solution(point, hessian, -solver.solve_scaled(hessian, gradient), True, 1)
        problem = TOO_FAR
    solver.solve(objective, options.max_passes)  # names the terms, if no estimate exists
    raise NoRegionError(problem)
