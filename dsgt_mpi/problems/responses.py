"""Compiled responses of the built-in problems, from a linear predictor η and a random error."""

import math

from dsgt_mpi.core.arrays import Array1
from dsgt_mpi.core.compiled import inline
from dsgt_mpi.problems.derivatives import BINOMIAL, HUBER, POISSON
from dsgt_mpi.problems.exponential import exp
from dsgt_mpi.problems.population import OUTLIER_SHARE, OUTLIER_SIZE

SMALL_COUNTS = 12
"""Poisson counts below this are found in vectors. In the default problem that is 99% of them."""
LARGE_RATE = 500.0
"""Beyond this the chance of a zero count nearly underflows, so the search starts nearer to the rate."""


@inline
def _small_count(rate: float, mass: float, uniform: float) -> float:
    """The Poisson quantile, or SMALL_COUNTS if it is larger. ``mass`` is the chance of 0. It has no branch."""
    count = 0
    for k in range(1, SMALL_COUNTS + 1):
        uniform -= mass
        count += uniform >= 0
        mass *= rate * (1 / k)
    return count if rate < LARGE_RATE else SMALL_COUNTS


@inline
def _any_count(rate: float, uniform: float) -> float:
    """The Poisson quantile. Under 10⁻¹⁸ of the mass lies more than 9 standard deviations below the rate."""
    count, log_mass = 0.0, -rate
    if rate > LARGE_RATE:
        count = float(math.floor(rate - 9 * math.sqrt(rate)))
        log_mass = count * math.log(rate) - rate - math.lgamma(count + 1)
    mass = math.exp(log_mass)
    while uniform >= mass and (count < rate or mass > 1e-18):  # rounding may leave the masses' sum short of 1
        uniform -= mass
        count += 1
        mass *= rate / count
    return count


@inline
def respond(family: int, eta: Array1, error: Array1, outlier: Array1, noise: Array1, shift: float, out: Array1) -> None:
    """Fill ``out``, with one response for each slot. ``eta`` may be overwritten.

    The error is uniform for 0/1 responses and counts, and else standard normal. ``outlier`` is uniform.
    """
    if family == BINOMIAL:
        for i in range(len(out)):
            out[i] = error[i] * (1 + exp(-eta[i])) < 1
    elif family == POISSON:
        rate = eta
        for i in range(len(out)):  # in three short loops, the processor can overlap the work on several vectors
            rate[i] = exp(eta[i])
        for i in range(len(out)):
            out[i] = exp(-rate[i])
        for i in range(len(out)):
            out[i] = _small_count(rate[i], out[i], error[i])
        for i in range(len(out)):
            if out[i] == SMALL_COUNTS:
                out[i] = _any_count(rate[i], error[i])
    elif family == HUBER:
        for i in range(len(out)):
            size = OUTLIER_SIZE if outlier[i] < OUTLIER_SHARE else 1.0
            out[i] = eta[i] + noise[i] * size * error[i]
    else:
        for i in range(len(out)):
            out[i] = eta[i] + noise[i] * (error[i] + shift)
