"""Independent rows. Each copy of a row is a unit of its own."""

from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices
from dsgt_mpi.sites.models.rows import Scores
from dsgt_mpi.sites.models.units import Moments, Scatter, Units, inflation


class RowUnits(Units):
    def scatter(self, power: float) -> Scatter:
        penalised = self.pull.any()

        def sums(scores: Scores) -> list[Any]:
            leverage = self._leverage(scores)
            inflated = inflation(leverage)
            factor = inflated ** (2 * power)
            gradients = scores.score_design.products(factor * scores.squares)
            concentration = scores.design.products(scores.curvature * leverage * inflated)
            unseen = np.zeros_like(gradients)
            if not inflated.all():
                unseen = scores.design.products(scores.curvature * (inflated == 0))
            if not penalised:
                return [gradients, unseen, concentration]
            share = factor * scores.weights / scores.copies
            cross = scores.score_design.column_sums(share * scores.slope) + share @ scores.weights * self.pull / 2
            return [gradients, unseen, concentration, cross]

        totals = self.objective.sum_scores(sums, self.point)
        gradients, unseen, concentration = map(self.objective.sites[0].design.assemble, totals[:3])
        if penalised:
            gradients = gradients + np.outer(totals[3], self.pull) + np.outer(self.pull, totals[3])
        return Scatter(gradients, unseen, concentration, self.objective.observations)

    def moments(self) -> Moments:
        dense = self.objective.columns.basis.columns
        loadings = self.loadings[:, dense]

        def sums(scores: Scores) -> list[Array]:
            design, leverage = scores.design, self._leverage(scores)
            inflated = inflation(leverage)
            seen = scores.curvature * (inflated > 0)
            of_squares = np.stack([seen, seen * leverage * inflated])
            of_fourths = np.stack([seen, seen * inflated]) * (scores.curvature / scores.copies)

            moments = np.zeros((4, design.width + 1))
            squares = design.times(loadings) ** 2
            moments[:, dense] = np.concatenate([of_squares @ squares, of_fourths @ squares**2])
            for factor in design.factors:
                own = design.times_own_column(self.inverse, factor) ** 2
                moments[:, factor.columns] = factor.level_sums(np.concatenate([of_squares * own, of_fourths * own**2]))
            return [moments[:, :-1]]

        return Moments(*self.objective.sum_scores(sums, self.point)[0])

    def pairs(self, terms: Indices) -> tuple[Array1, list[Array2]]:
        def sums(scores: Scores) -> list[Any]:
            design, leverage = scores.design, self._leverage(scores)
            inflated = inflation(leverage)
            squares = design.times(self.loadings[:, terms]).T ** 2 * (scores.curvature / scores.copies)
            own = squares**2 @ (scores.copies * ((inflated > 0) - (leverage * inflated) ** 2))
            return [own, [design.products(scores.curvature * inflated * row) for row in squares]]

        own, products = self.objective.sum_scores(sums, self.point)
        return own, [self.objective.sites[0].design.assemble(row) for row in products]

    def _leverage(self, scores: Scores) -> Array1:
        return np.maximum(scores.design.quadratic(self.inverse), 0) * scores.curvature / scores.copies
