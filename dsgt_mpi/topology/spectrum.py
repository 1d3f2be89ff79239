"""The eigenvalues of a mixing matrix A that govern how fast the agents come to agree."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dsgt_mpi.core.arrays import Array

Modes = NDArray[np.complex128]

DENSE_AGENTS = 1_000
"""Up to this size the whole spectrum is computed; above it, only its ends."""
NARROW = 4
"""A level of at most this many times √agents is cheap to factorise. A square grid's widest has 2 √agents."""
MAX_STEPS = 300
"""Of an iterative solver. Well-connected graphs have the first four digits of their gap by then."""
OUTLINE_STEPS, INVERSE_STEPS = 100, 24
"""Arnoldi steps on A, which trace the edge of a complex spectrum, and on (I − A)⁻¹, where the slow modes stand out."""


def disagreement_modes(matrix: sparse.csr_array) -> Modes:
    """All eigenvalues but the 1, sorted, of weights on a connected graph whose rows or columns sum to 1.

    Above `DENSE_AGENTS` they are estimates: the two ends of a real spectrum, or an outline of a complex one.
    """
    symmetric = abs(matrix - matrix.T).max() < 1e-12
    if matrix.shape[0] <= DENSE_AGENTS:
        values = np.linalg.eigvalsh(matrix.toarray()) if symmetric else np.linalg.eigvals(matrix.toarray())
        return np.sort_complex(values)[:-1]
    laplacian = sparse.csr_array(sparse.eye_array(matrix.shape[0]) - matrix)
    return np.sort_complex(1 - (_real_ends(laplacian) if symmetric else _complex_outline(laplacian)))


def _real_ends(laplacian: sparse.csr_array) -> Array:
    """The smallest eigenvalue of I − A after its 0, and the largest."""
    from scipy.sparse.linalg import eigsh, lobpcg

    start = _start(laplacian.shape[0])
    (largest,) = eigsh(laplacian, 1, which="LA", v0=start, tol=1e-3, return_eigenvectors=False)
    solve, agreement = _rough_inverse(laplacian), np.ones((len(start), 1))
    vector, smallest = solve(start)[:, None], largest
    for _ in range(3):  # the solver's tolerance is absolute, so each pass sets it by the last one's value
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # that the vector is rough; its value is much closer
            (smallest,), vector = lobpcg(
                laplacian, vector, M=solve, Y=agreement, tol=1e-4 * smallest, maxiter=MAX_STEPS // 3, largest=False
            )
    return np.array([smallest, largest])


def _complex_outline(laplacian: sparse.csr_array) -> Modes:
    """Eigenvalues of I − A around the edge of its spectrum, and those closest to its 0."""
    from scipy.sparse.linalg import LinearOperator, gmres

    agents = laplacian.shape[0]
    if np.abs(laplacian.sum(axis=0)).max() > 1e-9:
        laplacian = sparse.csr_array(laplacian.T)  # with columns that sum to 0, vectors that sum to 0 stay so
    grounded, rough = _grounded(laplacian), LinearOperator(laplacian.shape, _rough_inverse(laplacian))

    def solve_grounded(vector: Array) -> Array:
        return gmres(grounded, vector, M=rough, rtol=1e-8, restart=MAX_STEPS // 6, maxiter=2)[0]

    stationary = solve_grounded(np.eye(1, agents)[0])  # I − A sends it to 0

    def solve(vector: Array) -> Array:
        solution = solve_grounded(vector)
        return solution - stationary * (solution.sum() / stationary.sum())

    inverses = _ritz_values(solve, agents, INVERSE_STEPS)
    slow = 1 / inverses[np.abs(inverses) > 0.99 * np.abs(inverses).max()]
    outline = _ritz_values(laplacian.dot, agents, OUTLINE_STEPS)
    values = np.concatenate([slow, outline[np.abs(outline) > 2 * np.abs(slow).max()]])  # the outline is rough near 0
    return values[np.abs(1 - values) < 1 + 1e-12]  # no eigenvalue of A is outside the unit circle


def _ritz_values(apply: Callable[[Array], Array], size: int, steps: int) -> Modes:
    """Arnoldi's estimates of a linear map's outer eigenvalues, on the vectors that sum to 0.

    ARPACK gives nothing until it converges, which takes very long where eigenvalues crowd, as on a directed ring.
    """
    basis, projected = np.zeros((steps + 1, size)), np.zeros((steps + 1, steps))
    basis[0] = _start(size)
    for k in range(steps):
        image = apply(basis[k])
        for _ in range(2):  # the second pass removes the rounding of the first
            image -= image.mean()
            parts = basis[: k + 1] @ image
            image -= parts @ basis[: k + 1]
            projected[: k + 1, k] += parts
        projected[k + 1, k] = np.linalg.norm(image)
        if projected[k + 1, k] < 1e-12:  # there are no more distinct eigenvalues
            break
        basis[k + 1] = image / projected[k + 1, k]
    return np.linalg.eigvals(projected[: k + 1, : k + 1]).astype(complex)


def _rough_inverse(laplacian: sparse.csr_array) -> Callable[[Array], Array]:
    """Solves with I − A, exactly along the thin parts of the graph and roughly elsewhere.

    Thin parts make iterative solvers slow, and well-connected parts make factors dense. So this factorises only
    the diagonal, a breadth-first tree, and the edges among that tree's narrow levels.
    """
    from scipy.sparse.csgraph import dijkstra
    from scipy.sparse.linalg import splu

    agents, entries = laplacian.shape[0], laplacian.tocoo()
    i, j = entries.row, entries.col
    links = sparse.csr_array((np.ones(len(i)), (i.astype(np.int32), j.astype(np.int32))), shape=laplacian.shape)
    distance, parent = dijkstra(links, directed=False, indices=0, return_predecessors=True)
    level = distance.astype(int)
    narrow = np.bincount(level)[level] <= NARROW * np.sqrt(agents)
    kept = (i == j) | (parent[i] == j) | (parent[j] == i) | (narrow[i] & narrow[j])
    thinned = sparse.csc_array((entries.data[kept], (i[kept], j[kept])), shape=laplacian.shape)
    return splu(_grounded(thinned), diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def _grounded(laplacian: sparse.csr_array | sparse.csc_array) -> sparse.csc_array:
    """With 1 added to its first entry, I − A is invertible, and still solves for any vector that sums to 0."""
    return sparse.csc_array(laplacian + sparse.csc_array(([1.0], ([0], [0])), shape=laplacian.shape))


def _start(size: int) -> Array:
    """A fixed unit vector that sums to 0."""
    vector = np.random.default_rng(0).standard_normal(size)
    vector -= vector.mean()
    return vector / np.linalg.norm(vector)
