"""Matrices, in stacks along the leading axes, handled alike in any units. Most must be symmetric."""

import numpy as np

from dsgt_mpi.core.arrays import Array, Mask

FLOOR = 1e-13
"""The smallest eigenvalue that counts, once the diagonal is scaled to 1."""
ASYMMETRY = 3e-3
"""The relative asymmetry that differences of a loss's gradient can leave in its Hessian."""
DIFFERENCE_FLOOR = 1e-6
"""As FLOOR, for a matrix that may come from differences."""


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
    return symmetric_part(bread @ meat @ bread.mT)


def symmetric_part(matrix: Array) -> Array:
    return (matrix + matrix.mT) / 2


def _scale(squares: Array) -> Array:
    """Square roots that are safe to divide by."""
    return np.sqrt(np.where(squares > 1e-280, squares, 1))


def _finite(matrix: Array) -> tuple[Array, Mask]:
    """With zeros in place of each matrix that is not finite, and which ones were finite."""
    finite = np.asarray(np.isfinite(matrix).all(axis=(-2, -1)))
    return np.where(finite[..., None, None], matrix, 0), finite


def invert(matrix: Array) -> tuple[Array, Mask]:
    """The inverse with small eigenvalues floored, and whether the matrix was positive definite without that."""
    matrix, finite = _finite(matrix)
    scale = _scale(diagonal(matrix))
    scales = outer(scale, scale)
    unit = matrix / scales
    try:
        np.linalg.cholesky(unit - FLOOR * np.eye(unit.shape[-1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(unit)
        return (vectors / np.maximum(values, FLOOR)[..., None, :]) @ vectors.mT / scales, values[..., 0] > FLOOR
    return np.linalg.inv(unit) / scales, finite


def asymmetric(matrix: Array) -> Mask:
    """Whether the skew part matters, in the coordinates where the symmetric part has eigenvalues ±1."""
    if np.array_equal(matrix, matrix.mT):
        return np.zeros(matrix.shape[:-2], bool)
    scale = _scale(np.abs(diagonal(matrix)))
    unit = _finite(matrix / outer(scale, scale))[0]
    values, vectors = np.linalg.eigh(symmetric_part(unit))
    whitening = vectors / np.sqrt(np.maximum(np.abs(values), DIFFERENCE_FLOOR))[..., None, :]
    return np.abs(whitening.mT @ (unit - unit.mT) @ whitening).max(axis=(-2, -1)) / 2 > ASYMMETRY


def invert_jacobian(jacobian: Array, scatter: Array, equations: Mask) -> tuple[Array, Mask]:
    """As `invert` for the symmetric part, except where ``equations``. There any regular matrix is inverted as it is.

    The rows of such a matrix have units of their own, which ``scatter``, the equations' covariance, supplies.
    """
    inverse, regular = invert(symmetric_part(jacobian))
    if not equations.any():
        return inverse, regular
    rows = _scale(diagonal(scatter))
    scaled = _finite(jacobian / rows[..., None])[0]
    columns = _scale((scaled**2).sum(axis=-2))
    left, values, right = np.linalg.svd(scaled / columns[..., None, :])
    general = (right.mT / np.maximum(values, FLOOR)[..., None, :]) @ left.mT / outer(columns, rows)
    return np.where(equations[..., None, None], general, inverse), np.where(equations, values[..., -1] > FLOOR, regular)


def root(matrix: Array) -> Array:
    """A factor L with L Lᵀ = matrix, which must be positive semidefinite."""
    scale = np.sqrt(np.where(diagonal(matrix) > 0, diagonal(matrix), 1))
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix / outer(scale, scale), posinf=0, neginf=0))
    return scale[..., None] * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT
