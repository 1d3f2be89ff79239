"""Regions whose covariance rests on few degrees of freedom, and on other numbers of them in other directions."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dsgt_mpi.core.arrays import Array, Mask
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.regions.distributions import Distribution
from dsgt_mpi.regions.region import Contrast, Region, WaldTest


@dataclass(frozen=True, eq=False)
class Freedom:
    """Each term's degrees of freedom, and what those of combinations follow from once the rows are out of reach.

    For any combination c, cᵀ model c / cᵀ concentration c is a lower bound on Satterthwaite's degrees of freedom.
    Without these matrices, one variance was estimated for all terms, as in least squares.
    """

    by_term: Array
    model: Array | None = None
    concentration: Array | None = None

    @np.errstate(divide="ignore", invalid="ignore")
    def each(self, matrix: Array) -> Array:
        """For each row of a matrix (combinations, terms): its bound, taken to be as tight as its tightest term's."""
        used = matrix != 0
        if self.model is None or self.concentration is None:
            return np.where(used, self.by_term, np.inf).min(axis=1)
        bound = np.vecdot(matrix @ self.model, matrix) / np.vecdot(matrix @ self.concentration, matrix)
        slack = self.by_term * np.diag(self.concentration) / np.diag(self.model)
        guess = bound * np.where(used, slack, np.inf).min(axis=1)
        capped = np.minimum(guess, np.where(used, self.by_term, 0).max(axis=1))
        return np.where(used.any(axis=1), np.maximum(np.maximum(bound, capped), 1), np.inf)

    def of(self, matrix: Array) -> "Freedom":
        if self.model is None or self.concentration is None:
            return Freedom(self.each(matrix))
        return Freedom(self.each(matrix), sandwich(matrix, self.model), sandwich(matrix, self.concentration))

    def joint(self) -> Distribution:
        """For all terms at once: Pustejovsky and Tipton's T², with the poorest term's freedom, or a bound if more."""
        terms, freedom = len(self.by_term), float(self.by_term.min())
        if self.model is None or self.concentration is None:
            return Distribution("f", freedom)
        spread = float(np.sum(invert(self.model)[0] * self.concentration))
        if spread > 0:
            freedom = max(freedom, terms * (terms + 1) / 2 / spread)
        return Distribution("hotelling", freedom)


@dataclass(frozen=True, eq=False)
class FitRegion(Region):
    """Intervals use Student's t, and joint statements Hotelling's T². Without `freedom`, they use the normal and χ².

    A term that has no standard error has NaN in its row and column of the covariance.
    """

    freedom: Freedom | None = None

    @property
    def joint_distribution(self) -> Distribution:
        return self.distribution if self.freedom is None else self.freedom.joint()

    @property
    def term_distribution(self) -> Distribution:
        return self.distribution if self.freedom is None else Distribution("f", self.freedom.by_term)

    def contrast(self, contrast: Contrast) -> "FitRegion":
        matrix = self._matrix(contrast)
        region = Region.contrast(replace(self, covariance=np.nan_to_num(self.covariance)), matrix)
        lacking = self._lacking(matrix)
        region.covariance[lacking] = region.covariance[:, lacking] = np.nan
        freedom = None if self.freedom is None else self.freedom.of(matrix)
        return FitRegion(region.terms, region.estimate, region.covariance, self.level, self.distribution, freedom)

    def wald_test(self, contrast: Contrast | None = None, value: ArrayLike = 0) -> WaldTest:
        """As for any region. Like the standard error of a term that has none, its test is NaN, with the reason."""
        region = self if contrast is None else self.contrast(contrast)
        lacking = np.isnan(region.std_error)
        if not lacking.any():
            return Region.wald_test(region, value=value)
        test = WaldTest(np.nan, len(region.terms), np.nan)
        test.reason = f"{region.terms[lacking.argmax()]} has no standard error"
        return test

    def each(self, matrix: Array) -> tuple[Array, Array, Array]:
        """The estimate, standard error and degrees of freedom of each row's combination, however many rows."""
        variance = np.vecdot(matrix @ np.nan_to_num(self.covariance), matrix)
        std_error = np.where(self._lacking(matrix), np.nan, np.sqrt(np.abs(variance)))
        freedom = np.full(len(matrix), np.inf) if self.freedom is None else self.freedom.each(matrix)
        return matrix @ self.estimate, std_error, freedom

    def _lacking(self, matrix: Array) -> Mask:
        return matrix[:, np.isnan(self.std_error)].any(axis=1)

    def _statistic(self, point: Array) -> float:
        lacking = np.isnan(self.std_error)
        require(not lacking.any(), f"{self.terms[lacking.argmax()]} has no standard error, and so no region")
        require(
            invert(self.covariance)[1],
            "the covariance of these terms is singular; test fewer at once, or centre them",
        )
        return super()._statistic(point)
