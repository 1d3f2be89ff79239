"""The moments of a loss's gradient when the features are normal, by quadrature.

The features enter the loss through wᵀx and wᵀβ alone. So w = axes · (1, z₁, z₂) + a part off that plane, which is
independent of the loss's slope, and a grid over (z₁, z₂) is enough in any dimension.
"""

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.core.linalg import sandwich
from dsgt_mpi.problems import hermite, losses
from dsgt_mpi.problems.derivatives import BINOMIAL, HUBER, POISSON, QUANTILE, Loss
from dsgt_mpi.problems.population import OUTLIER_SHARE, OUTLIER_SIZE, Agent

NOISE_MIXTURE = [(1 - OUTLIER_SHARE, 1.0), (OUTLIER_SHARE, OUTLIER_SIZE)]
"""The chance and the relative size of each kind of error in a Huber problem."""
NEARLY_NORMAL = 300.0
"""A Poisson count with a larger rate is linear in its normal error, but for 0.06% of its variance."""
SHARPEST = 200.0
"""Bounds the grid at the far points that Newton's method may try."""


def moments(loss: Loss, x: Array, agent: Agent, memory: float) -> tuple[Array, Array, Array]:
    """The expected gradient and Hessian, and the gradient's long-run covariance."""
    grid = _Grid(loss, x, agent)
    slope, curvature, square = _over_errors(loss, grid.eta, grid.true_eta, agent.noise)
    gradient = grid.axes @ np.einsum("kab,ab->k", grid.basis, grid.masses * slope)
    covariance = grid.second_moment(square) - np.outer(gradient, gradient)
    if memory:
        covariance += _gain_from_memory(loss, grid, slope, agent.noise, memory)
    return gradient, grid.second_moment(curvature), covariance


class _Grid:
    """Functions of the features are arrays (z₁, z₂). The error's part in the slope depends on z₁ alone."""

    def __init__(self, loss: Loss, x: Array, agent: Agent) -> None:
        fitted, true = agent.scale * x, agent.scale * agent.coefficients
        if loss.family in (HUBER, QUANTILE):
            leading, sharpness = fitted - true, (np.linalg.norm(fitted - true) / agent.noise, 0.0)
        else:
            leading, sharpness = true, (max(np.linalg.norm(true), np.linalg.norm(fitted)), np.linalg.norm(fitted))
        plane = np.zeros((len(x), 2))
        plane[:, : len(x)] = np.linalg.qr(np.column_stack([leading, fitted]))[0]  # in one dimension z₂ has no part
        self.axes = np.column_stack([agent.location, agent.scale[:, None] * plane])
        self.off_plane = np.diag(agent.scale**2) - self.axes[:, 1:] @ self.axes[:, 1:].T

        self.rules = [hermite.quadrature(min(float(value), SHARPEST)) for value in sharpness]
        (first, first_masses), (second, second_masses) = self.rules
        self.masses = np.outer(first_masses, second_masses)
        self.basis = np.array(np.broadcast_arrays(1.0, first[:, None], second))
        self.eta = np.tensordot(x @ self.axes, self.basis, 1)
        self.true_eta = np.tensordot(agent.coefficients @ self.axes, self.basis, 1)

    def second_moment(self, values: Array) -> Array:
        """E values · w wᵀ"""
        basis, weights = self.basis.reshape(3, -1), (self.masses * values).ravel()
        return sandwich(self.axes, basis * weights @ basis.T) + weights.sum() * self.off_plane


def _over_errors(loss: Loss, eta: Array, true_eta: Array, noise: float) -> tuple[Array, Array, Array]:
    """Given the features: the mean of the loss's slope, its derivative in η, and the mean of the squared slope."""
    if loss.family == HUBER:
        mixed = np.sum([chance * _clipped(eta - true_eta, size * noise) for chance, size in NOISE_MIXTURE], axis=0)
        return mixed[0], mixed[1], mixed[2]
    if loss.family == QUANTILE:
        threshold = (eta - true_eta) / noise + special.ndtri(loss.tau)
        below = special.ndtr(threshold)
        return below - loss.tau, hermite.density(threshold) / noise, below * (1 - 2 * loss.tau) + loss.tau**2
    derivatives = losses.binomial if loss.family == BINOMIAL else losses.poisson
    mean, variance = derivatives(true_eta, 0)
    slope, curvature = derivatives(eta, mean)
    return slope, curvature, slope**2 + variance


def _clipped(mean: Array, spread: float) -> Array:
    """The same three for Huber's loss of a normal residual."""
    bend = losses.HUBER_BEND
    low, high = (-bend - mean) / spread, (bend - mean) / spread
    below, above = special.ndtr(low), special.ndtr(-high)
    at_low, at_high = spread * hermite.density(low), spread * hermite.density(high)
    inside = 1 - below - above
    slope = mean * inside + at_low - at_high + bend * (above - below)
    square_inside = (mean**2 + spread**2) * inside + (mean - bend) * at_low - (mean + bend) * at_high
    return np.array([slope, inside, square_inside + bend**2 * (above + below)])


def _gain_from_memory(loss: Loss, grid: _Grid, slope: Array, noise: float, memory: float) -> Array:
    """What the gradient's autocovariances add up to, from its Hermite coefficients in the error, z₁ and z₂."""
    first, second = (hermite.polynomials(nodes) * masses for nodes, masses in grid.rules)
    in_error = _in_error(loss, grid.eta[:, 0], grid.true_eta[:, 0], noise)
    coefficients = np.empty((3, hermite.DEGREES, hermite.DEGREES, hermite.DEGREES))
    for factor, out in zip(grid.basis, coefficients, strict=True):
        out[0] = first @ (factor * slope) @ second.T
        out[1:] = (in_error[1:, None] * first) @ (factor @ second.T)
    degree = np.indices(coefficients.shape[1:]).sum(axis=0).ravel()
    flat, gains = coefficients.reshape(3, -1), hermite.gain(memory, np.arange(3 * hermite.DEGREES))
    in_plane = sandwich(grid.axes, flat * gains[degree] @ flat.T)
    return in_plane + flat[0] ** 2 @ gains[degree + 1] * grid.off_plane  # the part off the plane has degree 1


def _in_error(loss: Loss, eta: Array, true_eta: Array, noise: float) -> Array:
    """The slope's Hermite coefficients in the normal series behind the error, as (degree, z₁). Degree 0 is unused."""
    if loss.family == BINOMIAL:
        return -hermite.of_step(special.ndtri(special.expit(true_eta)))
    if loss.family == POISSON:
        return -np.column_stack([_of_count(rate) for rate in np.exp(true_eta)])
    residual = eta - true_eta
    if loss.family == QUANTILE:
        return hermite.of_step(residual / noise + special.ndtri(loss.tau))
    # Outliers come independently, so only the mean over them has memory. Between the bends the slope falls linearly.
    derivative = np.zeros((hermite.DEGREES, len(residual)))
    for chance, size in NOISE_MIXTURE:
        low, high = (residual - losses.HUBER_BEND) / (size * noise), (residual + losses.HUBER_BEND) / (size * noise)
        derivative -= chance * size * noise * (hermite.of_step(high) - hermite.of_step(low))
    return hermite.from_derivative(np.zeros(len(residual)), derivative)


def _of_count(rate: float) -> Array:
    """A Poisson count is a sum of steps in its normal error, one at each value of its distribution function."""
    if rate > NEARLY_NORMAL:
        return np.sqrt(rate) * (np.arange(hermite.DEGREES) == 1)
    counts = np.arange(rate + 8 * np.sqrt(rate) + 8)
    return -hermite.of_step(-special.ndtri(special.pdtrc(counts, rate))).sum(axis=1)
