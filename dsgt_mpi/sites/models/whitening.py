"""Changing to columns that are orthonormal over all sites, so that the user's units and origins stop mattering."""

from functools import partial

import numpy as np

from dsgt_mpi.core.arrays import Array1, Array2, Mask
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import gram
from dsgt_mpi.sites.pool import Pool, Rows
from dsgt_mpi.sites.reading.labels import listing

COLLINEAR = 1e11
"""A term is collinear if the others give it to one part in this many."""


def whiten(sites: list[Rows], pool: Pool, terms: list[str], penalty: Array1) -> Array2:
    """Replace each design X by X T, whose weighted mean square, with the penalty, is the identity. Returns T.

    A Cholesky factor of XᵀX loses twice the digits that X's condition costs. So the factor is shifted to exist in
    any case, and the step is repeated on the new columns until nothing much is lost.
    """
    transform, norms = np.eye(len(terms)), None
    while True:
        square, weight = pool.sums(_square, sites)
        square = square / weight + transform.T * penalty @ transform
        if norms is None:
            norms = np.sqrt(np.diag(square))
            _refuse(~(norms < 1e100), terms, "these terms are too large to square; rescale them")
            _refuse(norms < 1e-100, terms, "these terms are zero in every row")
        step, exact = towards_identity(square)
        transform = transform @ step

        # A column of T is the combination of the terms that leaves a residual of size 1.
        shares = np.abs(transform * norms[:, None])
        if (sizes := shares.max(axis=0)).max() > COLLINEAR:
            involved = (shares > 1e-5 * sizes)[:, sizes > COLLINEAR].any(axis=1)
            _refuse(involved, terms, "these terms are collinear, or constant, over all sites; leave one out")
        multiply(sites, pool, step)
        if exact:
            return transform


def towards_identity(square: Array2) -> tuple[Array2, bool]:
    """An upper triangular T that brings Tᵀ square T near the identity, and whether few digits were lost."""
    scale = np.sqrt(np.maximum(np.diag(square), 1e-200))
    shifted = square / np.outer(scale, scale) + 1e-13 * len(square) * np.eye(len(square))
    inverse = np.linalg.inv(np.linalg.cholesky(shifted, upper=True))
    return inverse / scale[:, None], bool(np.abs(inverse).max() < 1e3)


def multiply(sites: list[Rows], pool: Pool, step: Array2) -> None:
    for site in sites:
        pool.site_sums(partial(_multiply, step), site)


def _square(rows: Rows) -> tuple[Array2, float]:
    return gram(rows.design * np.sqrt(rows.weights)[:, None]), rows.weights.sum()


def _multiply(step: Array2, rows: Rows) -> tuple[()]:
    rows.design[:] = (step.T @ rows.design.T).T
    return ()


def _refuse(faulty: Mask, terms: list[str], problem: str) -> None:
    require(not faulty.any(), f"{problem}: {listing([terms[i] for i in np.flatnonzero(faulty)])}")
