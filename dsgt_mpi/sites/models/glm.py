"""Generalised linear models: each row's loss depends on its own linear predictor η alone."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array, Array1
from dsgt_mpi.core.errors import NoRegionError
from dsgt_mpi.problems import losses
from dsgt_mpi.sites.models.objective import Goodness, Objective, Totals
from dsgt_mpi.sites.models.rows import Rows, Scores, gathered
from dsgt_mpi.sites.models.solver import solve_scaled


class GeneralisedLinear(Objective):
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """Of the mean."""
    link: ClassVar[np.ufunc]
    gathered = staticmethod(gathered)

    @staticmethod
    @abstractmethod
    def mean_slope(predictor: Array) -> Array:
        """The derivative of the mean in η."""

    @abstractmethod
    def derivatives(self, predictor: Any, outcome: Any) -> tuple[Any, Any]:
        """The slope and the curvature of one observation's loss in η."""

    def expected_derivatives(self, predictor: Array1, outcome: Array1) -> tuple[Any, Any]:
        """With the curvature's expected value, which under a canonical link is the curvature itself."""
        return self.derivatives(predictor, outcome)

    @staticmethod
    def predictor(rows: Rows, point: Array1) -> Array1:
        return rows.design.times(point) + rows.offset

    @cached_property
    def mean_outcome(self) -> float:
        return self.weighted_sums(lambda rows: [rows.outcome])[0] / self.columns.weight

    def weighted_sums(self, function: Callable[[Rows], Sequence[Array1]]) -> list[float]:
        def sums(rows: Rows) -> list[Any]:
            weights = np.ascontiguousarray(rows.weights)
            return [[np.dot(weights, values) for values in function(rows)]]

        return self.pool.sums(sums, self.parts)[0].tolist()

    def start(self) -> Array1:
        """The point whose linear predictor, offset included, is nearest to that of the mean outcome."""
        low, high = self.bounds
        if not np.isfinite(self.mean_outcome):
            raise NoRegionError("no estimate: the outcome is too large to add up; rescale it")
        if not low < self.mean_outcome < high:
            raise NoRegionError(f"no estimate exists: the outcome is {self.mean_outcome:g} in every row of every site")
        target = self.link(self.mean_outcome)
        if self.is_centred:
            point = np.zeros(len(self.terms))
            point[0] = target / self.columns.basis.block[0, 0]
            return point
        (sums,) = self.pool.sums(lambda r: [r.design.column_sums(r.weights * (target - r.offset))], self.parts)
        return solve_scaled(self.columns.square, sums / self.columns.weight)

    @cached_property
    def is_centred(self) -> bool:
        """Whether the intercept alone can give every row the mean outcome."""
        (offsets,) = self.pool.total(any(part.offset.any() for part in self.parts))
        return self.terms[0] == "Intercept" and not offsets

    def usual_curvature(self) -> float:
        return float(self.columns.weight * self.derivatives(self.link(self.mean_outcome), self.mean_outcome)[1])

    def first_totals(self, start: Array1) -> Totals:
        """If all rows start at the mean outcome, their curvature is the same, and the Hessian is known."""
        if not self.is_centred or self.columns.ridge.any():
            return self.totals(start)
        (gradient,) = self.pool.sums(
            lambda rows: [rows.design.column_sums(rows.weights * (self.mean_outcome - rows.outcome))], self.parts
        )
        return gradient, self.usual_curvature() * self.columns.square

    def loss_totals(self, point: Array1) -> Totals:
        def sums(rows: Rows) -> tuple[Array1, Array1]:
            slope, curvature = self.derivatives(self.predictor(rows, point), rows.outcome)
            return rows.design.column_sums(rows.weights * slope), rows.design.products(rows.weights * curvature)

        gradient, products = self.pool.sums(sums, self.parts)
        return gradient, self.sites[0].design.assemble(products)

    def scores(self, rows: Rows, point: Array1) -> Scores:
        slope, curvature = self.expected_derivatives(self.predictor(rows, point), rows.outcome)
        squares = slope**2
        if rows.grouped:
            squares += rows.outcome * (1 - rows.outcome)  # the variance of the copies about their share
        return Scores(
            rows.design,
            rows.weights,
            rows.copies,
            rows.clusters,
            curvature=rows.weights * curvature,
            score_design=rows.design,
            slope=rows.weights * slope,
            squares=squares * rows.weights**2 / rows.copies,
        )

    def site_scores(self, point: Array1) -> Iterable[Scores]:
        return (self.scores(site, point) for site in self.sites)

    def sum_scores(self, function: Callable[[Scores], Sequence[Any]], point: Array1) -> list[Array]:
        """Block by block, so that no array as long as a site is made."""
        return self.pool.sums(lambda rows: function(self.scores(rows, point)), self.parts)

    def summarised(self, log_likelihood: float, deviance: float, pearson: float, units: int) -> Goodness:
        """``units`` are the rows or observations that Pearson's statistic adds up."""
        freedom = max(units - len(self.terms), 0)
        return Goodness(
            log_likelihood=log_likelihood if np.isfinite(log_likelihood) else None,
            parameters=len(self.terms),
            deviance=max(deviance, 0.0),
            dispersion=pearson / freedom if freedom else None,
            residual_freedom=freedom,
            mean_outcome=self.mean_outcome,
        )


class Gaussian(GeneralisedLinear):
    linear = True
    link = mean = np.positive

    @staticmethod
    def mean_slope(predictor: Array) -> Array:
        return np.ones_like(predictor)

    def derivatives(self, predictor: Any, outcome: Any) -> tuple[Any, Any]:
        return losses.gaussian(predictor, outcome)

    @np.errstate(divide="ignore")
    def goodness(self, point: Array1) -> Goodness:
        """An observation's variance is σ² over its weight."""

        def sums(rows: Rows) -> tuple[float, float]:
            residuals = rows.outcome - self.predictor(rows, point)
            return np.sum(rows.weights * residuals**2), np.sum(rows.copies * np.log(rows.weights / rows.copies))

        squares, log_weights = map(float, self.pool.sums(sums, self.parts))
        count = self.observations
        log_likelihood = float(log_weights - count * (np.log(2 * np.pi * squares / count) + 1)) / 2
        goodness = self.summarised(log_likelihood, squares, squares, count)
        goodness.parameters += 1
        return goodness


class Binomial(GeneralisedLinear):
    ratio = "odds ratio"
    bounds = (0, 1)
    link = special.logit
    mean = special.expit

    @staticmethod
    def mean_slope(predictor: Array) -> Array:
        return losses.binomial(predictor, 0.0)[1]

    def derivatives(self, predictor: Any, outcome: Any) -> tuple[Any, Any]:
        return losses.binomial(predictor, outcome)

    def goodness(self, point: Array1) -> Goodness:
        """The likelihood is that of the single trials. Only grouped rows can show a dispersion other than 1."""

        def values(rows: Rows) -> list[Array1]:
            predictor = self.predictor(rows, point)
            odds = np.exp(-np.minimum(np.abs(predictor), 700))  # of the less likely outcome
            surprise = np.abs((predictor > 0) - rows.outcome)  # that outcome's share
            return [np.log1p(odds) + surprise * np.abs(predictor), (surprise * (1 + odds) - odds) ** 2 / odds]

        loss, pearson = self.weighted_sums(values)
        return self.summarised(-loss, 2 * loss, pearson, self.rows if self.sites[0].grouped else self.observations)


class Poisson(GeneralisedLinear):
    ratio = "rate ratio"
    bounds = (0, np.inf)
    link = np.log
    mean = np.exp

    @staticmethod
    def mean_slope(predictor: Array) -> Array:
        return np.exp(predictor)

    def derivatives(self, predictor: Any, outcome: Any) -> tuple[Any, Any]:
        return losses.poisson(predictor, outcome)

    def goodness(self, point: Array1) -> Goodness:
        def values(rows: Rows) -> list[Array1]:
            predictor, y = self.predictor(rows, point), rows.outcome
            mean = np.maximum(np.exp(predictor), 1e-300)
            fitted = y * predictor - mean
            saturated = y * np.log(np.maximum(y, 1e-300)) - y
            return [fitted - special.gammaln(y + 1), 2 * (saturated - fitted), (y - mean) ** 2 / mean]

        log_likelihood, deviance, pearson = self.weighted_sums(values)
        return self.summarised(log_likelihood, deviance, pearson, self.observations)
