"""Counts with a log link and the variance μ + μ² / θ. The coefficients and θ are fitted in turn, from Poisson's fit."""

from typing import Any

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array1, Array2
from dsgt_mpi.sites.models.glm import Poisson
from dsgt_mpi.sites.models.objective import Goodness
from dsgt_mpi.sites.models.rows import Rows

LEAST_EXCESS = 0.05
"""In standard errors. A finite θ then gains 0.001 in log-likelihood, and is too large to find through rounding."""
TOLERANCE = 1e-5
"""In standard errors of log θ."""


class NegativeBinomial(Poisson):
    theta = np.inf

    def derivatives(self, predictor: Any, outcome: Any) -> tuple[Any, Any]:
        mean = np.exp(predictor)
        shrink = 1 / (1 + mean / self.theta)
        return (mean - outcome) * shrink, mean * shrink**2 * (1 + outcome / self.theta)

    def expected_derivatives(self, predictor: Array1, outcome: Array1) -> tuple[Any, Any]:
        mean = np.exp(predictor)
        shrink = 1 / (1 + mean / self.theta)
        return (mean - outcome) * shrink, mean * shrink

    def information(self, point: Array1, hessian: Array2) -> Array2:
        """The expected information, in which θ and the coefficients are orthogonal."""
        return self.scores_information(point)

    def adjust(self, point: Array1) -> bool:
        """One Newton step in log θ, of at most 1."""
        if np.isinf(self.theta):
            return self._leave_poisson(point)
        theta = self.theta

        def values(rows: Rows) -> list[Array1]:
            y, mean = rows.outcome, np.exp(self.predictor(rows, point))
            counts, position = np.unique(y, return_inverse=True)  # the gamma functions are slow, and counts repeat
            digamma = (special.digamma(counts + theta) - special.digamma(theta))[position]
            trigamma = (special.zeta(2, counts + theta) - special.zeta(2, theta))[position]
            residual = (y - mean) / (mean + theta)
            return [digamma - np.log1p(mean / theta) - residual, trigamma + (mean / theta + residual) / (mean + theta)]

        first, second = self.weighted_sums(values)
        slope = theta * first
        curvature = -slope - theta**2 * second
        if slope**2 < TOLERANCE**2 * curvature * self.columns.weight / self.observations:
            return False
        self.theta *= float(np.exp(slope / max(curvature, abs(slope))))
        return True

    def _leave_poisson(self, point: Array1) -> bool:
        """Start θ by the method of moments, unless the counts vary no more than Poisson's."""

        def values(rows: Rows) -> list[Array1]:
            mean = np.exp(self.predictor(rows, point))
            return [(rows.outcome - mean) ** 2 - rows.outcome, mean**2]

        excess, squares = self.weighted_sums(values)
        if excess <= LEAST_EXCESS * np.sqrt(2 * squares * self.columns.weight / self.observations):
            return False
        self.theta = squares / excess
        return True

    def goodness(self, point: Array1) -> Goodness:
        theta = self.theta

        def values(rows: Rows) -> list[Array1]:
            y, mean = rows.outcome, np.maximum(np.exp(self.predictor(rows, point)), 1e-300)
            constant = -special.betaln(y + 1, theta) - np.log(y + theta)
            fitted, saturated = (special.xlogy(y, m / (m + theta)) - theta * np.log1p(m / theta) for m in (mean, y))
            return [constant + fitted, 2 * (saturated - fitted), (y - mean) ** 2 / (mean + mean**2 / theta)]

        if np.isinf(theta):
            goodness = super().goodness(point)
        else:
            log_likelihood, deviance, pearson = self.weighted_sums(values)
            goodness = self.summarised(log_likelihood, deviance, pearson, self.observations)
            goodness.theta = theta
        goodness.parameters += 1
        return goodness
