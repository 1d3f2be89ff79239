"""The covariance H⁻¹ S H⁻¹ of a fit. The kinds differ in S, and each describes the rows, not the solver."""

from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.regions.small_sample import Freedom
from dsgt_mpi.sites.models import satterthwaite
from dsgt_mpi.sites.models.cluster_units import ClusterUnits
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.models.row_units import RowUnits
from dsgt_mpi.sites.models.solver import Solution
from dsgt_mpi.sites.models.units import Units

UNSEEN_SHARE = 0.01
"""A term has no error if more of its variance lies in rows or clusters that are fitted exactly."""


class Kind(NamedTuple):
    title: str
    power: float = 0
    """Residuals are divided by this power of 1 − leverage."""
    clustered: bool = False


KINDS = {
    "hc2": Kind("HC2, with Satterthwaite's t", 0.5),
    "cr2": Kind("CR2, with Satterthwaite's t", 0.5, clustered=True),
    "hc0": Kind("HC0 sandwich"),
    "hc1": Kind("HC1 sandwich"),
    "hc3": Kind("HC3 sandwich", 1),
    "cr1": Kind("CR1 sandwich", clustered=True),
    "stratified": Kind("sandwich, centred within each site"),
    "model": Kind("model-based"),
}


class Method(NamedTuple):
    kind: str
    shared_clusters: int | None = None
    """Their number, if clusters span sites."""
    guarded: bool = False
    """Whether the sums may leave a site. So that results do not depend on the layout, they may if there are several."""


class Errors(NamedTuple):
    """For the user's terms. A term that has no error has NaN in its row and column."""

    covariance: Array2
    freedom: Freedom | None
    """None for the normal distribution."""
    clusters: int = 0


def estimate(objective: Objective, solution: Solution, method: Method, dispersion: float | None) -> Errors:
    information = objective.information(solution.point, solution.hessian)
    inverse = invert(information)[0]
    bread = objective.columns.basis.times(inverse)
    if method.kind == "model":
        covariance = sandwich(bread, information - objective.penalty)
        if not objective.linear:
            return Errors(covariance, None)
        freedom = _residual_freedom(objective)
        assert dispersion is not None
        return Errors(dispersion * covariance, freedom)

    kind = KINDS[method.kind]
    objective.allow_for_baseline(kind.power, kind.clustered)
    working = objective.working_information(solution.point, information)
    if working is not information:
        inverse = invert(working)[0]
    units: Units = RowUnits(objective, solution.point, inverse)
    if kind.clustered:
        units = ClusterUnits(objective, solution.point, inverse, method.shared_clusters)
    scatter = units.scatter(kind.power)
    require(scatter.units > 1 or not kind.clustered, "clustered standard errors need at least two clusters")

    gradients = scatter.gradients
    if method.kind == "stratified":
        gradients = gradients - _between_sites(objective, solution.point, units.pull)
    covariance = sandwich(bread, gradients) * _stata_factor(method.kind, objective, scatter.units)

    model = objective.columns.basis.sandwich(inverse)
    if objective.columns.ridge.any():
        model = units.in_terms(working - objective.penalty)
    seen = np.ones(len(model), bool)
    if scatter.unseen.any():
        unseen = units.in_terms(scatter.unseen)
        seen = np.diag(unseen) < UNSEEN_SHARE * np.diag(model)
        model = model - unseen
        covariance[~seen] = covariance[:, ~seen] = np.nan

    clusters = scatter.units if kind.clustered else 0
    if method.kind in ("hc1", "hc3"):
        return Errors(covariance, _residual_freedom(objective))
    if method.kind not in ("hc2", "cr2"):
        return Errors(covariance, None, clusters)
    concentration = units.in_terms(scatter.concentration)
    by_term = satterthwaite.freedom(units, model, concentration, seen, method.guarded)
    if (by_term >= satterthwaite.PLENTY).all() and seen.all():
        return Errors(covariance, Freedom(by_term), clusters)  # the matrices would only swell a saved result
    return Errors(covariance, Freedom(np.where(seen, by_term, np.nan), model, concentration), clusters)


def _residual_freedom(objective: Objective) -> Freedom:
    return Freedom(np.full(len(objective.terms), float(_spare_rows(objective))))


def _spare_rows(objective: Objective) -> int:
    require(objective.observations > len(objective.terms), "these standard errors need more rows than terms")
    return objective.observations - len(objective.terms)


def _stata_factor(kind: str, objective: Objective, units: int) -> float:
    """The small-sample factor of HC1 and CR1, as in Stata and statsmodels."""
    if kind not in ("hc1", "cr1"):
        return 1.0
    return units / (units - 1) * (objective.observations - 1) / _spare_rows(objective)


def _between_sites(objective: Objective, point: Array1, pull: Array1) -> Array2:
    """The part of Σ g gᵀ that comes from the sites' mean gradients."""
    totals = [
        (site.score_design.column_sums(site.slope) + site.weights.sum() * pull) / np.sqrt(max(site.copies.sum(), 1))
        for site in objective.site_scores(point)
    ]
    return objective.pool.total(np.transpose(totals) @ totals)[0]
