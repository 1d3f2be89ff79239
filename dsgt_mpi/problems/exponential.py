"""exp and the normal distribution function in plain arithmetic, so that loops that call them run in vectors."""

import math

import numpy as np

from dsgt_mpi.core.compiled import inline

LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""Their sum is log 2. The first has few bits, so that its multiples are exact."""
LOWEST, HIGHEST = -708.0, 710.0
"""Below the first the result is nearly the least normal number, and above the second it overflows."""
TAYLOR = tuple(1 / math.factorial(n) for n in range(13))
"""Enough terms for an error of 2 parts in 10¹⁶, where |r| ≤ log 2 / 2."""
ROUNDER = 1.5 * 2**52
"""Adding this rounds a number to a whole one, and leaves that in the last bits of the sum."""


@inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Lowest power first, for a degree that is a multiple of 4. Four terms at a time make a short chain of steps."""
    square, total = x * x, coefficients[-1]
    for k in range(len(coefficients) - 5, -1, -4):
        low, high = coefficients[k] + coefficients[k + 1] * x, coefficients[k + 2] + coefficients[k + 3] * x
        total = total * (square * square) + (low + high * square)
    return total


@inline
def exp(x: float) -> float:
    """exp x = 2ᵏ exp r, where r = x − k log 2 is small."""
    if x < LOWEST:
        x = LOWEST
    if x > HIGHEST:
        x = HIGHEST
    rounded = x * (1 / math.log(2)) + ROUNDER
    k = rounded - ROUNDER
    r = x - k * LOG_2_HIGH - k * LOG_2_LOW
    # 2ᵏ⁻¹, written into a number's exponent bits, since 2ᵏ itself may overflow where the result does not
    half_power = np.int64((np.float64(rounded).view(np.int64) + 1022) << 52).view(np.float64)
    return 2 * _polynomial(TAYLOR, r) * half_power


FARTHEST = 9.0
"""Beyond this many standard deviations, a normal tail has under 10⁻¹⁸ of the mass."""
KNEE = 4.0
"""A tail's mass times exp(z² / 2) is close to a polynomial in t = 1 / (KNEE + z)."""


def _tail_series() -> tuple[float, ...]:
    """That polynomial. Its degree leaves a relative error of 10⁻¹³ in a tail."""
    t = np.interp(np.polynomial.chebyshev.chebpts1(40), [-1, 1], [1 / (KNEE + FARTHEST), 1 / KNEE])
    scaled_tails = [math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2) for z in 1 / t - KNEE]
    return tuple(np.polynomial.Polynomial.fit(t, scaled_tails, 16).convert().coef.tolist())


TAIL_SERIES = _tail_series()


@inline
def normal_cdf(z: float) -> float:
    t = 1 / (KNEE + min(abs(z), FARTHEST))
    tail = _polynomial(TAIL_SERIES, t) * exp(-z * z / 2)
    return tail if z < 0 else 1 - tail
