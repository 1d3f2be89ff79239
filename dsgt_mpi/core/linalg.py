"""Symmetric matrices, in stacks along the leading axes, handled alike in any units."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask

FLOOR = 1e-13
"""The smallest eigenvalue that counts, once the diagonal is scaled to 1."""


def diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def gram(matrix: Array) -> Array:
    """Unlike ``@``, `np.dot` lets other threads run even when the product is small."""
    return np.dot(matrix.T, matrix)


def apply(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector[..., None])[..., 0]


def quadratic(matrix: Array, vector: Array) -> Array:
    return np.vecdot(vector, apply(matrix, vector))


def sandwich(bread: Array, meat: Array) -> Array:
    product = bread @ meat @ bread.mT
    return (product + product.mT) / 2


def invert(matrix: Array) -> tuple[Array, Mask]:
    """The inverse with small eigenvalues floored, and whether the matrix was positive definite without that."""
    finite = np.asarray(np.isfinite(matrix).all(axis=(-2, -1)))
    matrix = np.where(finite[..., None, None], matrix, 0)
    scale = np.sqrt(np.where(diagonal(matrix) > 1e-280, diagonal(matrix), 1))
    scales = outer(scale, scale)
    unit = matrix / scales
    try:
        np.linalg.cholesky(unit - FLOOR * np.eye(unit.shape[-1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(unit)
        return (vectors / np.maximum(values, FLOOR)[..., None, :]) @ vectors.mT / scales, values[..., 0] > FLOOR
    return np.linalg.inv(unit) / scales, finite


def root(matrix: Array) -> Array:
    """A factor L with L Lᵀ = matrix, which must be positive semidefinite."""
    scale = np.sqrt(np.where(diagonal(matrix) > 0, diagonal(matrix), 1))
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix / outer(scale, scale), posinf=0, neginf=0))
    return scale[..., None] * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT
