"""The exponential function in plain arithmetic, so that a loop that calls it can run in vectors."""

import math

import numpy as np

from dsgt_mpi.core.compiled import inline

LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""Their sum is log 2. The first has few bits, so that its multiples are exact."""
LOWEST, HIGHEST = -708.0, 710.0
"""Below the first the result is nearly the least normal number, and above the second it overflows."""
TAYLOR = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
"""Enough terms for an error of 2 parts in 10¹⁶, where |r| ≤ log 2 / 2."""
ROUNDER = 1.5 * 2**52
"""Adding this rounds a number to a whole one, and leaves that in the last bits of the sum."""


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
    series = 0.0
    for coefficient in TAYLOR:
        series = series * r + coefficient
    # 2ᵏ⁻¹, written into a number's exponent bits, since 2ᵏ itself may overflow where the result does not
    half_power = np.int64((np.float64(rounded).view(np.int64) + 1022) << 52).view(np.float64)
    return 2 * series * half_power
