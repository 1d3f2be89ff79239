"""The independent units behind a sandwich covariance, which are rows or clusters, and the sums that it needs of them.

With Z the design times the root of each row's curvature, and B the inverse of ZᵀZ, a unit's leverages are the
eigenvalues of Z B Zᵀ over its rows. The fit follows a unit by that much, and so shrinks its residuals. The loading of
a row z on term j is a = z B e_j, and the sum of all a² is the term's variance if the model is right.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices
from dsgt_mpi.core.linalg import sandwich
from dsgt_mpi.sites.models.objective import Objective

FITTED_EXACTLY = 1e-6
"""A leverage this near to 1 leaves a residual that is only rounding."""


class Scatter(NamedTuple):
    """Sums over the units, in the stored columns. The matrices have shape (terms, terms)."""

    gradients: Array2
    """Σ g gᵀ, with each residual divided by a power of 1 − leverage."""
    unseen: Array2
    """The part of ZᵀZ that is fitted exactly, and whose noise no residual shows."""
    concentration: Array2
    """ZᵀZ with each row weighted by leverage / (1 − leverage). It bounds the degrees of freedom of any contrast."""
    units: int


class Moments(NamedTuple):
    """For each term, sums over the units whose loadings on it are at hand: all units, unless it is a factor's."""

    squares: Array1
    """Σ a²."""
    concentration: Array1
    """Σ a², weighted as in `Scatter.concentration`."""
    low: Array1
    high: Array1
    """These two bound half the variance of the term's estimated variance. For rows, Σ a⁴ and Σ a⁴ / (1 − leverage)."""


class Units(ABC):
    def __init__(self, objective: Objective, point: Array1, inverse: Array2) -> None:
        self.objective, self.point, self.inverse = objective, point, inverse
        self.pull = objective.columns.penalty @ point
        """The penalty's gradient, which each row shares by its weight."""

    @cached_property
    def loadings(self) -> Array2:
        """Its column j turns a stored row into its loading on the user's term j."""
        return self.objective.columns.basis.times(self.inverse).T

    def in_terms(self, matrix: Array2) -> Array2:
        """B matrix B, for the user's terms."""
        return sandwich(self.loadings.T, matrix)

    @abstractmethod
    def scatter(self, power: float) -> Scatter: ...

    @abstractmethod
    def moments(self) -> Moments: ...

    @abstractmethod
    def pairs(self, terms: Indices) -> tuple[Array1, list[Array2]]:
        """For each term, a number c and a matrix M such that c + trace(M B M B) is what `Moments` only bounds."""


def inflation(leverage: Array) -> Array:
    """1 / (1 − leverage), or 0 where the fit is exact."""
    rest = 1 - leverage
    return (rest > FITTED_EXACTLY) / np.maximum(rest, FITTED_EXACTLY)
