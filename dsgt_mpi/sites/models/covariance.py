"""The covariance H⁻¹ S H⁻¹ of a fit. The kinds differ in S, and each describes the rows, not the solver."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import gram, invert, outer, sandwich
from dsgt_mpi.sites.models.objective import Objective
from dsgt_mpi.sites.pool import Rows

KINDS = {
    "hc0": "HC0 sandwich",
    "stratified": "sandwich, centred within each site",
    "model": "model-based",
    "cluster": "clustered within sites",
}


def estimate(kind: str, objective: Objective, point: Array1, hessian: Array2, scatter: Array2) -> tuple[Array2, int]:
    """In whitened columns, with the number of clusters, if any. ``scatter`` is Σ g gᵀ over the rows."""
    clusters = 0
    if kind == "model":
        scatter = _dispersion(objective, point) * (hessian - objective.moments[0] * objective.penalty)
    elif kind == "cluster":
        scatter, clusters = _clustered(objective, point)
    elif kind == "stratified" or objective.penalty.any():
        scatter = _by_row(objective, point, centred=kind == "stratified")
    return sandwich(invert(hessian)[0], scatter), clusters


def _dispersion(objective: Objective, point: Array1) -> float:
    if objective.family.ratio:
        return 1.0

    def squares(rows: Rows) -> list[float]:
        return [np.sum(objective.derivatives(rows, point)[0] ** 2 / rows.weights)]

    return float(objective.pool.sums(squares, objective.sites)[0]) / _freedom(objective)


def _freedom(objective: Objective) -> int:
    require(objective.rows > len(objective.terms), "these standard errors need more rows than terms")
    return objective.rows - len(objective.terms)


def _by_row(objective: Objective, point: Array1, centred: bool) -> Array2:
    def sums(rows: Rows) -> tuple[Array, Array]:
        slope = objective.derivatives(rows, point)[0]
        gradients = rows.design * slope[:, None] + outer(objective.penalty @ point, rows.weights).T
        return gradients.sum(axis=0), gram(gradients)

    def of_site(site: Rows) -> Array2:
        total, scatter = objective.pool.site_sums(sums, site)
        return scatter - centred * outer(total, total) / max(len(site.outcome), 1)

    return objective.pool.consensus(np.stack([of_site(site) for site in objective.sites]))[0]


def _clustered(objective: Objective, point: Array1) -> tuple[Array2, int]:
    """With the small-sample factor of statsmodels and Stata."""

    def of_site(site: Rows) -> tuple[Array, int]:
        slope, weight = objective.derivatives(site, point)[0], np.bincount(site.clusters, site.weights)
        gradients = np.outer(objective.penalty @ point, weight)
        for total, column in zip(gradients, site.design.T, strict=True):
            total += np.bincount(site.clusters, slope * column)
        return gradients @ gradients.T, int(np.count_nonzero(weight))

    scatter, clusters = objective.pool.consensus(*map(np.stack, zip(*map(of_site, objective.sites), strict=True)))
    require(clusters > 1, "clustered standard errors need at least two clusters")
    return scatter * clusters / (clusters - 1) * (objective.rows - 1) / _freedom(objective), int(clusters)
