"""Changing to columns that are orthonormal over all sites, so that the user's units and origins stop mattering.

Only dense columns change. A factor's columns are orthogonal to each other already, and mixing would fill them in.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dsgt_mpi.core.arrays import Array, Array1, Array2, Indices, Mask
from dsgt_mpi.core.errors import require
from dsgt_mpi.sites.models.rows import Rows
from dsgt_mpi.sites.pool import Pool
from dsgt_mpi.sites.reading.labels import listing

COLLINEAR = 1e11
"""A dense term is collinear if the others give it to one part in this many."""
COLLINEAR_WITH_FACTOR = 1e-11
"""The smallest eigenvalue of the scaled cross-products that is not rounding."""
SHARP = 1e3
"""While a scaled Cholesky factor's inverse stays below this, ten of a matrix's sixteen digits survive."""
GOOD_ENOUGH = 30
"""Below this, columns cost so few digits that it is not worth a pass to change them."""
SHIFT = 1e-13
"""Added, for each term, to a unit diagonal, so that a matrix that rounding left indefinite has a Cholesky factor."""


@dataclass
class Basis:
    """The matrix T for which the stored design is the user's times T. Off the dense columns it is the identity."""

    columns: Indices
    block: Array2

    def times(self, array: Array) -> Array:
        """T array: from the stored columns' coefficients to the user's."""
        result = array.copy()
        result[self.columns] = self.block @ array[self.columns]
        return result

    def sandwich(self, matrix: Array2) -> Array2:
        """T matrix Tᵀ."""
        return self.times(self.times(matrix).T)

    @property
    def transposed(self) -> "Basis":
        return Basis(self.columns, self.block.T)


@dataclass
class Columns:
    """The stored columns of all sites. Changing them overwrites the sites' designs."""

    sites: list[Rows]
    pool: Pool
    terms: list[str]
    ridge: Array1
    """Each term's penalty, in the user's units."""

    def __post_init__(self) -> None:
        dense = np.asarray(self.sites[0].design.dense_columns)
        self.basis = Basis(dense, np.eye(len(dense)))
        self._measure()
        self.norms = np.sqrt(np.diag(self.square))
        self._refuse(~(self.norms < 1e100), "these terms are too large to square; rescale them")
        self._refuse(self.norms < 1e-100, "these terms are zero in every row")

    @property
    def has_factors(self) -> bool:
        return len(self.basis.columns) < len(self.terms)

    def whiten(self, always: bool = False) -> None:
        """Make the dense columns well conditioned or, with ``always``, orthonormal. Refuses collinear terms.

        A Cholesky factor of XᵀX loses twice the digits that X's condition costs. So the factor is shifted to exist in
        any case, and the step is repeated on the new columns until nothing much is lost.
        """
        dense = self.basis.columns
        while len(dense):
            step, growth = towards_identity(self.square[np.ix_(dense, dense)])
            if growth < GOOD_ENOUGH and not always:
                break
            # A column of T is the combination of the terms that leaves a residual of size 1.
            shares = np.abs(self.basis.block @ step * self.norms[dense, None])
            sizes = shares.max(axis=0)
            involved = np.zeros(len(self.terms), bool)
            involved[dense] = (shares > 1e-5 * sizes)[:, sizes > COLLINEAR].any(axis=1)
            self._refuse_collinear(involved)
            self.change(step)
            if growth < SHARP:
                break
        if self.has_factors:
            self._check_factors()

    def change(self, step: Array2) -> None:
        """Replace the dense columns D of each site by D step."""
        for site in self.sites:
            self.pool.site_sums(partial(_multiply, step), site)
        self.basis.block = self.basis.block @ step
        self._measure()

    def _measure(self) -> None:
        """Sets the total weight and, in the stored columns, the penalty and the weighted mean of x xᵀ plus it."""
        products, weight = self.pool.sums(lambda r: (r.design.products(r.weights), r.weights.sum()), self.sites)
        self.weight = float(weight)
        self.penalty = self.basis.transposed.sandwich(np.diag(self.ridge))
        self.square = self.sites[0].design.assemble(products) / weight + self.penalty

    def _check_factors(self) -> None:
        unit, scale = unit_diagonal(self.square)
        if is_definite(unit - COLLINEAR_WITH_FACTOR * np.eye(len(unit))):
            return
        values, vectors = np.linalg.eigh(unit)
        combinations = self.basis.times(vectors[:, values < 2 * COLLINEAR_WITH_FACTOR] / scale[:, None])
        shares = np.abs(combinations * self.norms[:, None])
        self._refuse_collinear((shares > 1e-4 * shares.max(axis=0)).any(axis=1))

    def _refuse_collinear(self, involved: Mask) -> None:
        self._refuse(involved, "these terms are collinear, or constant, over all sites; leave one out")

    def _refuse(self, faulty: Mask, problem: str) -> None:
        require(not faulty.any(), f"{problem}: {listing([self.terms[i] for i in np.flatnonzero(faulty)])}")


def unit_diagonal(square: Array2) -> tuple[Array2, Array1]:
    """The matrix scaled to have ones on its diagonal, and the roots of its diagonal."""
    scale = np.sqrt(np.maximum(np.diag(square), 1e-200))
    return square / scale / scale[:, None], scale


def shifted(unit: Array2) -> Array2:
    return unit + np.diag(np.full(len(unit), SHIFT * len(unit)))


def is_definite(matrix: Array2) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def towards_identity(square: Array2) -> tuple[Array2, float]:
    """An upper triangular T that brings Tᵀ square T near the identity, and how much it magnifies rounding."""
    unit, scale = unit_diagonal(square)
    inverse = np.linalg.inv(np.linalg.cholesky(shifted(unit), upper=True))
    return inverse / scale[:, None], float(np.abs(inverse).max())


def _multiply(step: Array2, rows: Rows) -> tuple[()]:
    rows.design.dense[:] = (step.T @ rows.design.dense.T).T
    return ()
