"""What a model gives to the solver and to the standard errors. It knows nothing of files or formulas."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2
from dsgt_mpi.sites.models.rows import Rows, Scores
from dsgt_mpi.sites.models.whitening import Columns
from dsgt_mpi.sites.pool import Pool

Totals = tuple[Array1, Array2]
"""A gradient and a Hessian, summed over all sites."""


@dataclass
class HazardTest:
    """A test that a term's hazard ratio is the same at all times."""

    term: str
    statistic: float
    df: int
    p_value: float


@dataclass(kw_only=True)
class Goodness:
    """How well a model fits. A figure that its family lacks is None."""

    log_likelihood: float | None = None
    parameters: int = 0
    deviance: float | None = None
    dispersion: float | None = None
    """Pearson's statistic over its degrees of freedom."""
    residual_freedom: int = 0
    theta: float | None = None
    """Of the negative binomial, whose variance is μ + μ² / θ."""
    events: float | None = None
    mean_outcome: float | None = None


class Objective(ABC):
    """Σ weight · (loss + ½ xᵀ penalty x) over all rows of all sites, in the stored columns."""

    ratio: ClassVar[str] = ""
    """The name of exp(estimate)."""
    mean: ClassVar[np.ufunc]
    """The inverse of the link."""
    linear: ClassVar[bool] = False
    """Whether the loss is quadratic, with a variance that must be estimated."""

    def __init__(self, sites: list[Rows], pool: Pool, terms: list[str], ridge: Array1) -> None:
        self.pool, self.terms = pool, terms
        self.sites, self.parts = self.gathered(sites)
        self.columns = Columns(self.parts, pool, terms, ridge)
        own = np.sum([(len(part), part.copies.sum()) for part in self.parts], axis=0)
        self.rows, self.observations = map(round, pool.total(own)[0])

    @staticmethod
    def gathered(sites: list[Rows]) -> tuple[list[Rows], list[Rows]]:
        """The hosted sites, and the same rows in the parts that are quickest to sum over."""
        return sites, sites

    @staticmethod
    def identified(rows: Rows) -> Rows:
        """The rows without what the model cannot see in their design, which may be overwritten."""
        return rows

    @abstractmethod
    def start(self) -> Array1:
        """The solver's first point. Raises NoRegionError if the outcome alone shows that no estimate exists."""

    @abstractmethod
    def usual_curvature(self) -> float:
        """Of the whole loss along a column of mean square 1, if no term had an effect."""

    @abstractmethod
    def loss_totals(self, point: Array1) -> Totals:
        """Of the loss alone, from one pass over the rows."""

    @abstractmethod
    def site_scores(self, point: Array1) -> Iterable[Scores]:
        """For each hosted site."""

    @abstractmethod
    def goodness(self, point: Array1) -> Goodness: ...

    @property
    def penalty(self) -> Array2:
        """The Hessian of the whole penalty."""
        return self.columns.weight * self.columns.penalty

    def totals(self, point: Array1) -> Totals:
        gradient, hessian = self.loss_totals(point)
        if not self.columns.ridge.any():
            return gradient, hessian
        return gradient + self.penalty @ point, hessian + self.penalty

    def first_totals(self, start: Array1) -> Totals:
        """`totals` at `start`, where they may be cheaper."""
        return self.totals(start)

    def sum_scores(self, function: Callable[[Scores], Sequence[Any]], point: Array1) -> list[Array]:
        """Each of the function's results, summed over the blocks of all sites."""
        return self.pool.sums(function, list(self.site_scores(point)))

    def adjust(self, point: Array1) -> bool:
        """Improve any parameter beside the coefficients, and say whether they must then be fitted again."""
        return False

    def information(self, point: Array1, hessian: Array2) -> Array2:
        """The matrix whose inverse is the model-based covariance."""
        return hessian

    def allow_for_baseline(self, power: float, clustered: bool) -> None:
        """From now on, divide `Scores` by a power of 1 − the leverage of any parameters that are not terms."""
        return

    def working_information(self, point: Array1, information: Array2) -> Array2:
        """The matrix that `Scores` add up to, with the penalty. Leverages come from it."""
        return information

    def hazard_tests(self, point: Array1, hessian: Array2, groups: dict[str, list[int]]) -> list[HazardTest]:
        return []

    def scatter(self, point: Array1) -> Array2:
        """Σ g gᵀ over the observations, for the loss alone."""
        (products,) = self.sum_scores(lambda scores: [scores.score_design.products(scores.squares)], point)
        return self.sites[0].design.assemble(products)

    def scores_information(self, point: Array1) -> Array2:
        (products,) = self.sum_scores(lambda scores: [scores.design.products(scores.curvature)], point)
        return self.sites[0].design.assemble(products) + self.penalty
