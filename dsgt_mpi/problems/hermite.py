"""Long-run variances of functions of normal AR(1) series, by Mehler's formula.

Write a function as a sum of orthonormal Hermite polynomials h_n. Its terms are uncorrelated at all lags, and one of
total degree n has the autocorrelation ρⁿᵏ at lag k. So its long-run variance is its variance times (1 + ρⁿ) / (1 − ρⁿ).
"""

import numpy as np
from scipy import special

from dsgt_mpi.core.arrays import Array, Indices

DEGREES = 48
"""Higher terms count as having no memory. For a step function at ρ = 0.99, that leaves out 0.2% of the variance."""
REACH = 12.0
"""Of a quadrature, in standard deviations. Squared Poisson rates have their weight far from zero."""
WIDEST_STEP = 0.3
"""Resolves the waves of the highest polynomial."""


def density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def quadrature(sharpness: float) -> tuple[Array, Array]:
    """Nodes and masses for a standard normal z, for smooth functions of ``sharpness`` · z.

    This is the trapezoidal rule. For the logistic function its error is about exp(−2π² / (sharpness · step)).
    """
    step = min(WIDEST_STEP, 0.8 / max(sharpness, 1))
    nodes = step * np.arange(-(REACH // step), REACH // step + 1)
    return nodes, step * density(nodes)


def polynomials(z: Array) -> Array:
    """h_n(z), as (degree, …)."""
    values = [np.ones_like(z), z]
    for n in range(1, DEGREES - 1):
        values.append((z * values[n] - np.sqrt(n) * values[n - 1]) / np.sqrt(n + 1))
    return np.array(values)


def of_step(threshold: Array) -> Array:
    """The coefficients of the function 1{z < threshold}, as (degree, …)."""
    threshold = np.clip(threshold, -REACH, REACH)
    return from_derivative(special.ndtr(threshold), -density(threshold) * polynomials(threshold))


def from_derivative(mean: Array, of_derivative: Array) -> Array:
    """A function's coefficients, from its mean and its derivative's coefficients: E f h_n = E f′ h_{n−1} / √n."""
    return np.concatenate([mean[None], (of_derivative[:-1].T / np.sqrt(np.arange(1, DEGREES))).T])


def gain(memory: float, degree: Indices) -> Array:
    """What memory adds to the variance of a term, as a multiple of it. A constant has no variance."""
    correlation = np.where(degree > 0, memory**degree, 0)
    return 2 * correlation / (1 - correlation)
