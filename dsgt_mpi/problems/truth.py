"""x* and Σ of the built-in problems, from their distributions and without a sample."""

import numpy as np
from scipy import special

from dsgt_mpi.core import newton
from dsgt_mpi.core.arrays import Array, Indices
from dsgt_mpi.core.errors import require
from dsgt_mpi.core.linalg import invert, sandwich
from dsgt_mpi.problems import losses
from dsgt_mpi.problems.base import Truth
from dsgt_mpi.problems.derivatives import BINOMIAL, HUBER, Loss
from dsgt_mpi.problems.sampling import OUTLIER_SHARE, OUTLIER_SIZE, Population

Moments = tuple[Array, Array, Array]
"""One agent's expected gradient and Hessian, and the covariance of its gradient."""

NODES = 64


def solve(loss: Loss, kinds: Population, counts: Indices) -> Truth:
    """Newton's method on the expected loss, with ``counts`` agents of each kind."""
    moments = _uniform if kinds.uniform else _normal

    def totals(points: Array) -> newton.Totals:
        each = [moments(loss, points[0], *kind) for _, *kind in zip(counts, *kinds[1:], strict=False)]
        return newton.Totals(*(np.tensordot(1.0 * counts[None], part, 1) for part in zip(*each, strict=True)))

    found = newton.solve(totals, kinds.coefficients.mean(axis=0, keepdims=True), tolerance=1e-9, max_passes=100)
    require(found.converged, "this problem's solution cannot be computed accurately; choose milder parameters")
    return Truth(found.point[0], sandwich(invert(found.totals.hessian[0])[0], found.totals.scatter[0]))


def _uniform(loss: Loss, x: Array, location: Array, scale: Array, coefficients: Array, noise: float) -> Moments:
    """Squared error, in closed form. With w = mean + u and e = x − β, the gradient varies as w (wᵀe − noise)."""
    mean, variance, error = location + scale / 2, scale**2 / 12, x - coefficients
    second, shift, tilt = np.outer(mean, mean) + np.diag(variance), mean @ error, variance * error
    crossed = np.outer(mean, tilt)
    excess = -1.2 * np.diag(tilt**2)  # the fourth cumulant of a uniform variable
    spread = (tilt @ error + noise**2) * second + shift**2 * np.diag(variance) + np.outer(tilt, tilt)
    spread += shift * (crossed + crossed.T) + excess
    hessian = loss.weight * second + loss.penalty * np.eye(len(x))
    return loss.weight * second @ error + loss.penalty * x, hessian, loss.weight**2 * spread


def _normal(loss: Loss, x: Array, location: Array, scale: Array, coefficients: Array, noise: float) -> Moments:
    """Normal features enter the loss through wᵀx and wᵀβ alone, so quadrature over that plane is enough."""
    plane = np.linalg.qr(np.column_stack([scale * coefficients, scale * x]))[0]
    nodes, masses = special.roots_hermitenorm(NODES)
    grid = np.indices([NODES] * plane.shape[1]).reshape(plane.shape[1], -1).T
    z, mass = nodes[grid], (masses / masses.sum())[grid].prod(axis=1)
    axes = np.column_stack([location, scale[:, None] * plane])  # w = axes · (1, z) + a part off the plane
    z = np.column_stack([np.ones(len(z)), z])
    off_plane = np.diag(scale**2) - axes[:, 1:] @ axes[:, 1:].T
    slope, curvature, square = _given_features(loss.family, z @ (x @ axes), z @ (coefficients @ axes), noise)

    def second(values: Array) -> Array:
        return sandwich(axes, (z.T * mass * values) @ z) + mass @ values * off_plane

    gradient = axes @ (mass * slope @ z)
    return gradient, second(curvature), second(square) - np.outer(gradient, gradient)


def _given_features(family: int, eta: Array, true_eta: Array, noise: float) -> Moments:
    """Over the response: the means of the loss's slope, its curvature and its squared slope."""
    if family == HUBER:
        usual, outlying = (np.array(_clipped(eta - true_eta, size * noise)) for size in (1, OUTLIER_SIZE))
        return tuple((1 - OUTLIER_SHARE) * usual + OUTLIER_SHARE * outlying)
    derivatives = losses.binomial if family == BINOMIAL else losses.poisson
    mean, variance = derivatives(true_eta, 0)
    slope, curvature = derivatives(eta, mean)
    return slope, curvature, slope**2 + variance


def _clipped(mean: Array, spread: float) -> Moments:
    """The same for Huber's loss of a normal residual."""
    bend = losses.HUBER_BEND
    ends = np.array([-bend - mean, bend - mean]) / spread
    (below, above), (low, high) = special.ndtr([ends[0], -ends[1]]), np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
    inside = 1 - below - above
    square = (mean**2 + spread**2) * inside + spread * ((mean - bend) * low - (mean + bend) * high)
    return mean * inside + spread * (low - high) + bend * (above - below), inside, square + bend**2 * (above + below)
