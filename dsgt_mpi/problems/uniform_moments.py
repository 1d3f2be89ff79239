"""The moments of the squared error's gradient when the features are uniform, in closed form."""

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array
from dsgt_mpi.problems import hermite
from dsgt_mpi.problems.derivatives import Loss
from dsgt_mpi.problems.population import Agent


def moments(loss: Loss, x: Array, agent: Agent, memory: float) -> tuple[Array, Array, Array]:
    """The expected gradient and Hessian, and the gradient's long-run covariance.

    With w = mean + u and e = x − β, the gradient varies as w (wᵀe − ε). That is a sum of five uncorrelated
    kinds of terms, and memory multiplies the variance of each kind by a factor of its own.
    """
    mean, variance, error = agent.location + agent.scale / 2, agent.scale**2 / 12, x - agent.coefficients
    second, tilt = np.outer(mean, mean) + np.diag(variance), variance * error
    shift, crossed, residual = mean @ error, np.outer(mean, tilt), tilt @ error

    in_u = shift**2 * np.diag(variance) + shift * (crossed + crossed.T) + residual * np.outer(mean, mean)
    in_noise = agent.noise**2 * np.outer(mean, mean)
    in_u_noise = agent.noise**2 * np.diag(variance)
    in_pairs = np.diag(residual * variance - 2 * tilt**2) + np.outer(tilt, tilt)  # u_i u_j
    in_squares = 0.8 * np.diag(tilt**2)  # the variance of u² is 0.8 times the squared variance of u
    terms = in_u, in_noise, in_u_noise, in_pairs, in_squares
    covariance = np.tensordot(_factors(memory), terms, 1)

    gradient = loss.weight * second @ error + loss.penalty * x
    hessian = loss.weight * second + loss.penalty * np.eye(len(x))
    return gradient, hessian, loss.weight**2 * covariance


def _factors(memory: float) -> list[float]:
    """Long-run variance over variance, for u, ε, u ε, u_i u_j and u², where u = Φ(z) − ½."""
    z, masses = hermite.quadrature(1.0)
    u, weighted = special.ndtr(z) - 0.5, hermite.polynomials(z) * masses
    # The share of each function's variance that lies at each degree. In a product, degrees add up.
    of_u, of_square = (weighted @ u) ** 2 * 12, (weighted @ u**2) ** 2 * 180
    of_noise = np.array([0.0, 1.0])
    spectra = of_u, of_noise, np.convolve(of_u, of_noise), np.convolve(of_u, of_u), of_square
    return [1 + shares @ hermite.gain(memory, np.arange(len(shares))) for shares in spectra]
