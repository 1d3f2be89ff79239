"""The pooled problem in whitened columns: what a solver needs, and nothing about files or formulas."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2
from dsgt_mpi.core.linalg import gram, outer
from dsgt_mpi.core.newton import Totals
from dsgt_mpi.sites.models.families import Family
from dsgt_mpi.sites.models.whitening import multiply
from dsgt_mpi.sites.pool import Pool, Rows


@dataclass
class Objective:
    """Σ weight · (loss + ½ xᵀ penalty x) over all rows. The user's coefficients are ``transform @ x``."""

    sites: list[Rows]
    """Those that this rank hosts."""
    pool: Pool
    family: Family
    terms: list[str]
    transform: Array2
    penalty: Array2
    rows: int
    """Of all sites."""

    @cached_property
    def moments(self) -> list[Array]:
        """The total weight, and the weighted means of the outcome, the columns and the columns times the offset."""

        def sums(rows: Rows) -> tuple[Array, ...]:
            weights = np.ascontiguousarray(rows.weights)
            return weights.sum(), weights @ rows.outcome, weights @ rows.design, weights * rows.offset @ rows.design

        weight, *totals = self.pool.sums(sums, self.sites)
        return [weight, *(total / weight for total in totals)]

    def start(self) -> Array1:
        """The point whose linear predictor, offset included, is nearest to that of the mean outcome."""
        _, outcome, columns, offset = self.moments
        return self.family.link(outcome) * columns - offset

    def change_columns(self, step: Array2) -> None:
        """Replace each design X by X step. The columns are then no longer white, which `start` needs."""
        multiply(self.sites, self.pool, step)
        self.transform, self.penalty = self.transform @ step, step.T @ self.penalty @ step

    def derivatives(self, rows: Rows, point: Array1) -> tuple[Array1, Array1]:
        """Each row's weighted slope and curvature in its linear predictor."""
        slope, curvature = self.family.derivatives(rows.design @ point + rows.offset, rows.outcome)
        return rows.weights * slope, rows.weights * curvature

    def totals(self, points: Array2) -> Totals:
        """One pass over the rows, at a batch of one point."""

        def sums(rows: Rows) -> tuple[Array, ...]:
            slope, curvature = self.derivatives(rows, points[0])
            scaled = rows.design * np.sqrt(curvature)[:, None]
            hessian = gram(scaled)
            np.multiply(rows.design, slope[:, None], out=scaled)
            return scaled.sum(axis=0), hessian, gram(scaled)

        gradient, hessian, scatter = self.pool.sums(sums, self.sites)
        penalty = self.moments[0] * self.penalty
        pull = penalty @ points[0]
        # Each row carries an equal share of the penalty's gradient.
        scatter += (outer(gradient + pull, gradient + pull) - outer(gradient, gradient)) / self.rows
        return Totals((gradient + pull)[None], (hessian + penalty)[None], scatter[None])
