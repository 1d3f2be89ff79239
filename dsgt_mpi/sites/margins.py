"""Average marginal effects: how the mean outcome of all rows would change with one column, such as a risk difference.

Their errors come from the delta method, with the rows' other columns taken as given.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1
from dsgt_mpi.core.errors import require
from dsgt_mpi.regions.small_sample import FitRegion
from dsgt_mpi.sites.meta_analysis import Effect
from dsgt_mpi.sites.models.glm import GeneralisedLinear
from dsgt_mpi.sites.prepare import Prepared

STEP = 1e-6
"""Of a numeric column, in standard deviations. A derivative then has about six correct digits."""
SMOOTH = 0.01
"""If a longer step changes a derivative by more than this share of itself or its error, the model jumps."""


class Margins:
    def __init__(self, prepared: Prepared, objective: GeneralisedLinear, region: FitRegion) -> None:
        self.prepared, self.objective, self.region = prepared, objective, region

    def of(self, column: str) -> list[Effect]:
        """Each level against the first; 1 against 0 if a column has no other values; or else the mean derivative."""
        levels = self.prepared.values_of(column)
        if levels is None:
            return [self._derivative(column)]
        names = [int(level) if isinstance(level, bool) else level for level in levels]
        first, *others = (self._average(partial(self._predictions, column, level)) for level in levels)
        return [
            self._effect(f"{column}: {name} against {names[0]}", other - first)
            for name, other in zip(names[1:], others, strict=True)
        ]

    def _derivative(self, column: str) -> Effect:
        mean = self._mean(column, np.positive)
        size = max(STEP * np.sqrt(self._mean(column, lambda values: (values - mean) ** 2)), STEP**2 * abs(mean))
        fine, coarse = (self._average(partial(self._slopes, column, mean, step)) for step in (size, 10 * size))
        noise = self._effect(column, coarse).std_error or 0
        require(
            fine[1:].any() and np.isclose(fine[0], coarse[0], rtol=SMOOTH, atol=SMOOTH * noise),
            f"the model changes with {column} in jumps, so it has no derivative; give its groups a column of their own",
        )
        return self._effect(f"{column}: per unit", fine)

    def _slopes(self, column: str, mean: float, step: float, site: int, weights: Array1) -> Array1:
        """Each value steps towards the mean, so that none leaves the range on which the formula is defined."""

        def moved(values: Array) -> Array:
            return values + np.where(values > mean, -step, step)

        values = self.prepared.column(site, column)
        weights = weights / (moved(values) - values)
        return self._predictions(column, moved, site, weights) - self._predictions(column, np.positive, site, weights)

    def _predictions(self, column: str, value: Any, site: int, weights: Array1) -> Array1:
        """The weighted sum of a site's predictions with the column set to a value, and then that sum's gradient."""
        design = self.prepared.design_at(site, {column: value})
        predictor = design.times(self.region.estimate) + self.objective.sites[site].offset
        gradient = design.column_sums(weights * self.objective.mean_slope(predictor))
        return np.append(weights @ self.objective.mean(predictor), gradient)

    def _mean(self, column: str, function: Callable[[Array], Any]) -> float:
        return float(self._average(lambda site, weights: weights @ function(self.prepared.column(site, column))))

    def _average(self, function: Callable[[int, Array1], Any]) -> Array:
        """From a function of a hosted site's position and its weights, which gives a weighted sum."""
        pool, sites = self.objective.pool, self.objective.sites
        with pool.world.together():
            own = [function(position, site.weights) for position, site in enumerate(sites) if len(site)]
        # A rank without rows must learn the shape of the sums that it adds nothing to.
        shape = max(pool.world.allgather(np.shape(own)[1:]))
        return pool.total(sum(own, np.zeros(shape)))[0] / self.objective.columns.weight

    def _effect(self, name: str, change: Array1) -> Effect:
        """``change`` holds the effect, and then its gradient in the coefficients."""
        _, (error,), (freedom,) = self.region.each(change[None, 1:])
        if np.isnan(error):
            return Effect(name, float(change[0]), None, None)
        return Effect(name, float(change[0]), float(error), float(freedom) if np.isfinite(freedom) else None)
